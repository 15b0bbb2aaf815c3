// The pages work without this script. It keeps them fresh, by asking for the same page again and
// changing only what differs, so that focus, selection and scrolling are left alone.

const TYPING_PAUSE = 120;
const FIRST_REFRESH = 400;
const IDLE_FACTOR = 10; // A page that is slow to make is asked for that much less often.

const main = document.getElementById("main");
const planOnOffer = (page) => page.querySelector("#approve [name=plan_id]")?.value;
let timer;
let request;
let lastText;
let centred;
let pause = FIRST_REFRESH;

function schedule(delay) {
  clearTimeout(timer);
  request?.abort();
  timer = setTimeout(refresh, delay);
}

async function refresh() {
  if (document.hidden) return;
  const started = performance.now();
  const { signal } = (request = new AbortController());
  let failed = false;
  try {
    const response = await fetch(location.href, { signal });
    if ([401, 404].includes(response.status)) return location.reload();
    failed = !response.ok;
    if (!failed && !show(await response.text())) return;
  } catch {
    if (signal.aborted) return;
    failed = true;
  }
  document.getElementById("offline").hidden = !failed;
  pause = Math.min(pause * 2, Number(main.dataset.refresh));
  if (pause) schedule(Math.max(pause, (performance.now() - started) * IDLE_FACTOR));
  else pause = FIRST_REFRESH;
}

function show(text) {
  if (text === lastText) return true;
  const page = new DOMParser().parseFromString(text, "text/html");
  const [reviewed, offered] = [planOnOffer(document), planOnOffer(page)];
  // Swapping one plan for another under the reader could get a plan approved that nobody read.
  if (reviewed && offered && reviewed !== offered) {
    document.getElementById("superseded").hidden = false;
    for (const button of main.querySelectorAll("#approve button, #reject button")) {
      button.disabled = true;
    }
    return false;
  }
  lastText = text;
  document.title = page.title;
  morph(main, page.getElementById("main"));
  centrePicture();
  return true;
}

function morph(node, wanted) {
  if (node.isEqualNode(wanted) || node.type === "search") return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  morphChildren(node, [...wanted.childNodes]);
}

// Children are matched by id, or else by position and kind.
function morphChildren(parent, children) {
  const ids = new Set(children.map((child) => child.id));
  const byId = new Map([...parent.children].map((child) => [child.id, child]));
  let next = parent.firstChild;
  const dropNext = () => {
    const dropped = next;
    next = next.nextSibling;
    dropped.remove();
  };
  for (const child of children) {
    const known = child.id && byId.get(child.id);
    while (next && (next.id ? !ids.has(next.id) : known)) dropNext();
    const isAlike = !child.id && !next?.id && next?.nodeName === child.nodeName;
    const match = known || (isAlike && next);
    if (match && match === next) next = next.nextSibling;
    else parent.insertBefore(match || child, next);
    if (match) morph(match, child);
  }
  while (next) dropNext();
}

function centrePicture() {
  const block = main.querySelector(".canvas [aria-current]");
  if (!block || block.textContent === centred) return;
  centred = block.textContent;
  const canvas = block.closest(".canvas");
  const [inner, outer] = [block, canvas].map((element) => element.getBoundingClientRect());
  canvas.scrollLeft += inner.x + inner.width / 2 - (outer.x + outer.width / 2);
}

function narrow(input) {
  const address = new URL(location.href);
  address.searchParams.delete(`${input.name}-page`);
  if (input.value) address.searchParams.set(input.name, input.value);
  else address.searchParams.delete(input.name);
  history.replaceState(null, "", address);
  schedule(TYPING_PAUSE);
}

// The token is in the fragment, which reaches no server's log, and is taken out of the history.
function signInFromLink(form) {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  form.elements.token.value = token;
  form.submit();
}

main.addEventListener("input", ({ target }) => target.type === "search" && narrow(target));
main.addEventListener("submit", (event) => {
  if (event.target.matches("[role=search]")) event.preventDefault();
});
main.addEventListener("click", (event) => {
  const link = event.target.closest("[data-in-place]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.replaceState(null, "", link.getAttribute("href").split("#")[0]);
  schedule(0);
});
document.addEventListener("keydown", (event) => {
  const filter = main.querySelector("[type=search]");
  if (event.key !== "/" || !filter || event.target.matches("input")) return;
  event.preventDefault();
  filter.select();
  filter.focus();
});
document.addEventListener("visibilitychange", () => main.dataset.refresh && schedule(0));

centrePicture();
const signIn = document.getElementById("sign-in");
if (signIn) {
  signInFromLink(signIn);
  addEventListener("hashchange", () => signInFromLink(signIn));
}
const receipt = document.getElementById("receipt");
if (receipt) {
  document.body.append(receipt);
  history.replaceState(null, "", location.pathname);
}
if (main.dataset.refresh) schedule(receipt ? FIRST_REFRESH : Number(main.dataset.refresh));
