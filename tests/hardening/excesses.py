"""Small configurations that ask for too much, each with the refusal that it should get."""


def local_values(*lines):
    return "\n".join(["locals {", *lines, "}\n"])


def repeatedly(times, first, step):
    """`local.a0` is `first`, and each next one is `step` with the last in place of `A`."""
    steps = [f"a{n + 1} = {step.replace('A', f'local.a{n}')}" for n in range(times)]
    return local_values(f"a0 = {first}", *steps)


def block(body, name="x"):
    return f'resource "terraform_data" "{name}" {{\n{body}\n}}\n'


def text_of_size(power):
    return repeatedly(power, '"x"', '"${A}${A}"')


def nested_modules(depth, calls):
    return {f"{'m/' * n}main.tf": calls if n < depth else "" for n in range(depth + 1)}


def computing(expression, **files):
    return {"main.tf": local_values("n = range(1000)", f"x = {expression}"), **files}


_CALL = 'module "{}" {{\nsource = "./m"\n{}\n}}\n'.format
_ALIASES = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
_CHAIN = [block(f"input = terraform_data.x{n}.id", f"x{n + 1}") for n in range(6000)]
_CASES = {
    "file": ("File too large", "#" + "x" * 2**24),
    "brackets": ("Nested too deeply", computing("[" * 5000 + "]" * 5000)),
    "blocks": ("Nested too deeply", block("a {\n" * 5000 + "}\n" * 5000)),
    "json": ("Nested too deeply", computing('jsondecode(file("f"))', f="[" * 10**5 + "]" * 10**5)),
    "digits": ("Number out of range", repeatedly(40, "10", "A * A")),
    "elements": ("Value too large", repeatedly(60, "1", "[A, A]")),
    "product": ("Value too large", computing("setproduct(local.n, local.n, local.n)")),
    "aliases": ("Value too large", computing('yamldecode(file("f"))', f=_ALIASES)),
    "string": ("String too long", text_of_size(60)),
    "padding": ("String too long", computing('format("%999999999999d", 1)')),
    "gzip": ("String too long", text_of_size(23) + local_values("x = base64gzip(local.a23)")),
    "loops": (
        "Too many loop iterations",
        computing("[for a in local.n : [for b in local.n : [for c in local.n : 1 if false]]]"),
    ),
    "templates": ("32", computing('templatefile("f", {})', f='${templatefile("f", {})}')),
    "bcrypt": ("Invalid function argument", computing('bcrypt("a", 30)')),
    "patterns": ("Invalid function argument", computing(f'fileset(".", "{"{a,b}" * 30}")')),
    "count": ("Invalid count argument", block("count = 1000000000")),
    "cycle": ("Module cycle", 'module "m" { source = "./" }'),
    "depth": ("Modules nested too deeply", nested_modules(40, _CALL("m", ""))),
    "calls": ("Too many module calls", nested_modules(25, _CALL("m", "") + _CALL("n", ""))),
    "instances": ("Too many instances", nested_modules(3, _CALL("m", "count = 1000"))),
    "many-locals": (
        "Too much data",
        text_of_size(25) + local_values(*(f'b{n} = "{n}${{local.a25}}"' for n in range(200))),
    ),
    "many-copies": ("Too much data", text_of_size(24) + block("count = 1000\ninput = local.a24")),
    "chain": ("Too many dependencies", block("", "x0") + "".join(_CHAIN)),
    "errors": ("19900 more errors", block('count = 20000\ninput = tonumber("x")')),
}
REFUSALS = {name: refusal for name, (refusal, _) in _CASES.items()}
FOLDERS = {
    name: files if isinstance(files, dict) else {"main.tf": files}
    for name, (_, files) in _CASES.items()
}
