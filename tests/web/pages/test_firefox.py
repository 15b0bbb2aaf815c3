"""Firefox, behind nginx with https and under a path, against two replicas on PostgreSQL."""

import pytest
from selenium import webdriver
from selenium.common import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.proxy import Proxy, ProxyType
from selenium.webdriver.support.wait import WebDriverWait

from tests.rigs.daemon import repository  # noqa: F401
from tests.rigs.nginx import nginx
from tests.rigs.programs import free_port, require
from tests.rigs.replicas import PATIENCE, cluster  # noqa: F401
from tests.rigs.stacks import gate, job

pytestmark = pytest.mark.slow

HAS_UPDATED = "return performance.getEntries().some((one) => one.initiatorType == 'fetch')"


class Firefox:
    def __init__(self, driver):
        self.driver = driver
        self.until = WebDriverWait(driver, PATIENCE, 0.1, [WebDriverException]).until

    def text(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector).text

    def shows(self, selector, text):
        self.until(lambda _: text in self.text(selector), f"{selector} never had {text!r}")

    def click(self, words):
        path = f"//*[self::a or self::button or self::summary][starts-with(., '{words}')]"
        self.until(lambda driver: driver.find_element(By.XPATH, path).click() is None, words)


@pytest.fixture
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location, options.accept_insecure_certs = require("firefox-esr"), True
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)
    options.proxy = Proxy({"proxyType": ProxyType.DIRECT})
    service = webdriver.FirefoxService(require("geckodriver"))
    with webdriver.Firefox(options, service) as driver:
        yield Firefox(driver)


@pytest.mark.timeout(400)
def test_approving_following_and_outliving_replicas(firefox, cluster, repository):  # noqa: F811
    port = free_port()
    address = f"https://127.0.0.1:{port}/infra"
    work = f"echo chosen words; {gate('web')}; printf '\\\\033[32mserving\\\\033[0m'"
    repository.commit({"main.tf": job("web", create=work)})
    cluster.configure(
        public_url=address,
        sources={"infra": {"git": repository.url}},
        stacks=[{"name": "shop", "source": "infra", "policy": {"mode": "approve"}}],
    )
    both = cluster.start("a", "b")
    owner = cluster.settles(both, 1, status="held")["shop"]
    driver = firefox.driver
    with nginx(cluster.folder, port, [one.url for one in both], timeout=3):
        driver.get(f"{address}/login#token={owner.token}")
        firefox.click("shop")
        firefox.shows("#plan", "terraform_data.web")
        (cookie,) = driver.get_cookies()
        assert cookie["secure"] and cookie["httpOnly"]
        firefox.click("Approve")
        firefox.click("Follow the run")
        firefox.shows("#log", "\nchosen words")

        driver.execute_script("getSelection().selectAllChildren(log.lastElementChild.lastChild)")
        (cluster.out / "web.go").touch()
        firefox.shows("#status", "applied")
        assert driver.execute_script("return getSelection().toString()") == "chosen words"
        driver.execute_script("getSelection().removeAllRanges()")
        firefox.shows("#log .text-2", "serving")

        firefox.click("shop")
        firefox.shows("#status", "synced")
        # Only a page whose script has loaded can notice, and it has once it asks for an update.
        firefox.until(lambda _: driver.execute_script(HAS_UPDATED))
        for one in both:
            one.freeze(workers=False)
        firefox.shows("#offline", "may be out of date")
        assert firefox.text("#status") == "synced"
        for one in both:
            one.thaw()
        firefox.until(lambda _: not firefox.text("#offline"))

        owner.perish()
        repository.commit({"main.tf": job("web", create=work) + job("more")})
        firefox.shows("#plan", "terraform_data.more")
        firefox.click("Sign out")
        firefox.shows("main", "Token")
        assert driver.current_url.startswith(f"{address}/")
