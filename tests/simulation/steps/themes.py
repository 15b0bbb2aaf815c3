"""The themes that combine the steps of several modules."""

from tests.simulation.steps.table import THEMES, Theme

_OF_CAUSES = {"data": 1, "teardown": 0.8, "trigger": 0.6}, "image=data size=data count=data"
_OF_SYNCS = {"heal=off": 1, "prod": 0, "unchecked": 0.7}, "count=2"
THEMES += (
    Theme("hang", {"few-slots": 0.8, "prod": 1}),
    Theme("shared readme", {}, "size=file size=link size=asset"),
    Theme(
        "lookup blip readme wait-for-check",
        {},
        "size=stamped size=deadline size=plantime size=uuid",
    ),
    Theme("lookup lookup-count blip block drift rotate-secret", *_OF_CAUSES),
    Theme("lookup lookup-count block fail kill revert", *_OF_CAUSES),
    Theme("remove-block force-push push-back-and-forth rebase revert drift", {"trailer": 0.6}),
    Theme("drift vanish sync block revert fail", {"heal=off": 0.9, "protect": 0.3}),
    Theme("drift:size sync fail:update,read,2 revert", *_OF_SYNCS, "fail drift sync drift"),
    Theme("drift:size sync remove-block:db,vm", *_OF_SYNCS, "remove-block sync drift revert"),
    Theme(
        "remove-block:db,vm force-push:1,2 rebase",
        {"trailer": 0.9, "prod": 0},
        opening="remove-block revert force-push",
    ),
    Theme("block drift vanish", {"unchecked": 0.9, "trigger": 0.4}, "size=id:db size=size:db"),
    Theme("rename-block:job,plainly block:job readme restart", opening="rename-block block"),
    Theme("kill fail accept block", {"setup": 0.5}, "count=2"),
    Theme("fail:answer,2 vanish accept", {"prod": 0}, "count=2", "accept accept"),
    Theme("rename-folder rename rename-block approve pause-all add-folder lose-data-directory"),
    Theme("pause pause-all resume resume-all block drift restart"),
    Theme("block remove-block restart stop hand-over kill readme", {"replicas": 0.6}, "image=var"),
    Theme(
        "publish rotate-secret block break fail",
        {"outside-state": 1, "prod": 1, "teardown": 0.7},
        "image=upstream size=upstream image=secret size=secret",
    ),
    Theme(
        "settings:window=on block remove-block approve drift sync replace fail restart",
        {"trailer": 0.3, "heal=off": 0.3},
        opening="settings",
    ),
    Theme(
        "settings:checks=off block readme drift vanish reported-drift lookup fail kill",
        {"data": 0.8},
        opening="settings",
    ),
    Theme("settings swap-credentials vanish approve reject pause hand-over", {"protect": 0.3}),
)
