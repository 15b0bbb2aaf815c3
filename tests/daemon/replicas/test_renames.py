"""The guards against duplicates, and `reconciler rename`, with several replicas."""

from tests.rigs.plugins import LAB, Site, install_lab, requiring
from tests.rigs.stacks import job


def test_holds_outlast_a_takeover_and_a_rename_reaches_both_owners(cluster, repository):
    with repository.dated("2022-02-02T02:02:02Z"):
        repository.commit({"apps/mail/main.tf": job("server")})
    entry = {"name": "{dir}", "source": "infra", "discover": "apps/*"}
    cluster.configure(sources={"infra": {"git": repository.url}}, stacks=[entry])
    [first] = cluster.start("a")
    cluster.settles([first], 1, status="held")
    first.stop()

    with repository.dated("2022-02-03T02:02:02Z"):
        repository.commit({"apps/later/main.tf": job("later")})
    both = cluster.start("b", "c")

    def stacks():
        return {one["name"]: one for one in both[0].api("stacks")}

    def reach(**statuses):
        cluster.wait(lambda: {name: one["status"] for name, one in stacks().items()} == statuses)

    reach(mail="held", later="synced")
    both[1].api("stacks/mail/approve", "POST", json={"plan_id": stacks()["mail"]["plan_id"]})
    reach(mail="synced", later="synced")

    trailer = "Move\n\nReconciler-Allow-Destroy: *:*"
    repository.commit({"apps/mail": None, "apps/post/main.tf": job("server")}, trailer)
    reach(mail="held", post="held", later="synced")
    assert all("rename mail post" in stacks()[name]["reason"] for name in ("mail", "post"))
    bystander = min(both, key=lambda replica: "mail" in replica.owned())
    bystander.api("stacks/mail/rename", "POST", json={"new_name": "post"})
    reach(post="synced", later="synced")
    for table in ("states", "homes", "claims", "runs", "owners"):
        cluster.wait(lambda: not cluster.sql(f"SELECT 1 FROM {table} WHERE stack = 'mail'"))  # noqa: B023

    repository.commit({"apps/post/main.tf": job("other")})
    cluster.wait(lambda: cluster.lines("server.log") == ["created", "destroyed"])


def test_a_renamed_variable_file_keeps_its_state_and_its_providers_configuration(
    cluster, repository, tmp_path
):
    site, store = Site(tmp_path / "site"), tmp_path / "things"
    install_lab(site.root / "mirror")
    site.mirrors(site.root / "mirror")
    store.mkdir()
    text = 'variable "at" {}\nprovider "lab" {\n store = var.at\n}\n'
    text += 'resource "lab_thing" "a" {\n name = "a"\n}\n'
    repository.commit({"main.tf": requiring(LAB) + text, "qa.tfvars": f'at = "{store}"'})
    entry = {"name": "{file}", "source": "infra", "workspace": "{file}"}
    entry |= {"discover_var_files": "*.tfvars", "env": site.environment}
    cluster.configure(sources={"infra": {"git": repository.url}}, stacks=[entry])
    [replica] = cluster.start("a")

    def reach(**wanted):
        cluster.wait(lambda: {s["name"]: s["status"] for s in replica.api("stacks")} == wanted)

    reach(qa="synced")
    repository.commit({"qa.tfvars": None, "test.tfvars": f'at = "{store}"'})
    reach(qa="held", test="held")
    replica.api("stacks/qa/rename", "POST", json={"new_name": "test"})
    reach(test="synced")
    assert (store / "a").exists()
    repository.commit({"test.tfvars": None}, "Go\n\nReconciler-Allow-Destroy: test:*")
    reach()
    assert not (store / "a").exists()
