"""Each case is one line, in which `;` stands for a line break and `!` marks the line at fault."""

import pytest

R = 'resource "a_b" "c" {'
CONDITION = 'condition = var.x; error_message = "m"'
DESTROY = 'provisioner "local-exec" {; when = destroy'
REQUIRED = "terraform {; required_providers {"
CALL = 'module "m" {; source = "./m"'
NEEDS_ALIAS = f"{REQUIRED}; a = {{ configuration_aliases = [a.x] }}; }}; }}"

MISTAKES = [
    ('!resorce "a_b" "c" {}', '"resource"'),
    ('!resource "a_b" {}', "resource"),
    ('!resource "a_b" "1c" {}', "Invalid resource name"),
    (f"{R}}}; !{R}}}", "already declared at main.tf:1"),
    ("locals { a = 1 }; !locals { a = 2 }", 'Duplicate local value "a"'),
    ('provider "a" { alias = "x" }; !provider "a" { alias = "x" }', 'Duplicate provider "a.x"'),
    (f"{R}; count = 1; !for_each = {{}}; }}", "Invalid combination"),
    (f"{R}; !count = 1; lifecycle {{ enabled = true }}; }}", '"count" and "enabled"'),
    (f"{R}; lifecycle {{}}; !lifecycle {{}}; }}", "Duplicate lifecycle block"),
    (f"{R}; !lifecycle {{ prevent_destory = true }}; }}", '"prevent_destroy"'),
    (f"{R}; !lifecycle {{ prevent_destroy = null }}; }}", "takes a bool"),
    (f"{R}; !lifecycle {{ create_before_destroy = var.x }}; }}", "not allowed"),
    (f'{R}; !lifecycle {{ ignore_changes = ["*"] }}; }}', "ignore_changes = all"),
    (f"{R}; !lifecycle {{ ignore_changes = [tags[var.x]] }}; }}", "Invalid index"),
    (f"{R}; !lifecycle {{ replace_triggered_by = [var.x] }}; }}", "terraform_data"),
    (f"{R}; !lifecycle {{ replace_triggered_by = [a_b.d[var.x]] }}; }}", "count.index"),
    (f"{R}; !depends_on = [a_b.d.id]; }}", "write a_b.d."),
    (f"{R}; !depends_on = local.all; }}", "list in brackets"),
    (f"{R}; !provider = a.b.c; }}", "aws.west"),
    (f'{R}; !provisioner "file" {{ when = destory }}; }}', 'Did you mean "destroy"'),
    (f"{R}; {DESTROY}; !command = each.value; }}; }}", "not to each.value"),
    (f"{R}; !connection {{ host = var.x }}; {DESTROY}; }}; }}", "not to var.x"),
    ('data "a_b" "c" {; !lifecycle { prevent_destroy = true }; }', "resource blocks only"),
    ('!variable "count" {}', "Invalid variable name"),
    ('variable "x" {; type = number; !default = "a"; }', "Invalid default value"),
    ('variable "x" {; nullable = false; !default = null; }', "cannot be null"),
    (f'variable "y" {{; !validation {{; {CONDITION}; }}; }}', "must refer to var.y"),
    ('!output "o" {}', '"value" is required'),
    ('!check "c" {}', "needs an assert"),
    ('check "c" {; assert {; !condition = true; error_message = "m"; }; }', "checks nothing"),
    (
        f'data "a" "b" {{}}; check "c" {{; !data "a" "b" {{}}; assert {{; {CONDITION}; }}; }}',
        "Dupl",
    ),
    ("!moved {; from = a_b.c; to = module.m; }", "both modules"),
    ('moved {; !from = "a_b.c"; to = a_b.d; }', "without quotes"),
    ("removed { from = a.b }; !removed {; from = a.b; lifecycle { destroy = true }; }", "Conflict"),
    ("!removed { from = a_b.c[0] }", "takes no keys"),
    (f"{R}}}; !removed {{ from = a_b.c }}", "a_b.c is still declared"),
    ('!removed {; from = a_b.c; provisioner "file" {}; }', "when = destroy"),
    (f'{R}}}; !import {{; to = a_b.cc; id = "1"; }}', 'Did you mean "a_b.c"'),
    (f"{R}}}; !import {{ to = a_b.c }}", 'either "id" or "identity"'),
    ('!terraform { required_version = "< 1.0" }', "OpenTofu 1.0 to 1.13 or Terraform 1.0 to 1.17"),
    ('!terraform { required_version = "> 1.17.99" }', "allows no release"),
    ('language {; compatible_with {; !opentofu = "~> 1.15"; }; }', "OpenTofu 1.0 to 1.13, which"),
    ("language {; !edition = tofu2030; }", "tofu2024"),
    ("language {; !experiments = [x]; }", "Language experiments are not supported"),
    (f"{R}; lifecycle {{; !destroy = false; }}; }}", "destroy = false are not supported"),
    (f"{R}; lifecycle {{; !prevent_destroy = a_b.d.id; }}; }}", "Cannot evaluate prevent_destroy"),
    (f'{R}; lifecycle {{; !prevent_destroy = upper("x"); }}; }}', "must be true or false"),
    ('resource "terraform_data" "a" {; !store {}; }', "Store blocks in terraform_data are not"),
    (f'{REQUIRED}; !a = {{ sorce = "b/a" }}; }}; }}', 'Did you mean "source"'),
    (f'{REQUIRED}; !a = {{ source = "a b" }}; }}; }}', "Invalid provider source"),
    (f'{REQUIRED}; !a = "new"; }}; }}', "Invalid version constraint"),
    ('terraform {; backend "a" {}; !backend "b" {}; }', "Duplicate backend"),
    ("!moved {\nfrom = ephemeral.a_b.c\nto = ephemeral.a_b.d\n}", 'Invalid "moved" addresses'),
    ('!action "a_b" "c" {}', "Action blocks are not supported"),
    ("terraform {; !cloud {}; }", "Cloud blocks are not supported"),
    ("terraform {; encryption {}; !encryption {}; }", "Duplicate encryption block"),
    ("!terraform { experiments = [x] }", "experiments are not supported"),
    ('!provider "a" { for_each = {} }', "Alias required"),
    ('!module "m" { source = "m" }', 'write "./m"'),
    ('!module "m" { source = "./gone" }', "Unreadable module directory"),
    ('!module "m" { source = "./" }', "Module cycle"),
    ('!module "m" { source = "hg::http://localhost/a" }', "Unsupported module source"),
    ('!module "../m" { source = "/tmp" }', "Invalid module name"),
    ('!module "m" { source = a_b.c.id }', "before a_b.c is known"),
    ('!locals { a = local.a }; module "m" { source = local.a }', "depends on itself"),
]

BETWEEN_MODULES = [
    (f"!{CALL}; }}", 'variable "size" {}', 'needs "size"'),
    (f"{CALL}; !sise = 1; }}", 'variable "size" { default = 1 }', 'Did you mean "size"'),
    (f'!{CALL}; version = "1"; }}', "", "only for a module from a registry"),
    (f"!{CALL}; count = 1; }}", 'provider "a" { k = 1 }', "configures a provider itself"),
    (f"!{CALL}; providers = {{ a = a }}; }}", 'provider "a" { k = 1 }', "Cannot override"),
    (f"!{CALL}; providers = {{ a = b }}; }}", "", "Provider type mismatch"),
    (f"!{CALL}; providers = {{ a = a.x }}; }}", "", "No provider block declares a.x"),
    (f"!{CALL}; }}", NEEDS_ALIAS, "providers = { a.x = ... }"),
    (
        f"{CALL}; }}",
        f'{R}}}; !import {{; to = a_b.c; id = "1"; }}',
        "Import blocks in modules are not supported",
    ),
    (f"{CALL}; }}", '!module "back" { source = "../m" }', "module.m.module.back calls"),
]


def check(folder, sketches, said):
    files = {name: text.replace("!", "").replace(";", "\n") for name, text in sketches.items()}
    name, sketch = next(item for item in sketches.items() if "!" in item[1])
    (found,) = folder.errors(files).diagnostics
    assert said in f"{found.summary} {found.detail}"
    assert str(found.range) == f"{name}:{sketch.partition('!')[0].count(';') + 1}"


@pytest.mark.parametrize(("sketch", "said"), MISTAKES)
def test_a_mistake_gets_one_error_in_its_place(folder, sketch, said):
    check(folder, {"main.tf": sketch}, said)


@pytest.mark.parametrize(("caller", "called", "said"), BETWEEN_MODULES)
def test_a_mistake_between_modules_gets_one_error_in_its_place(folder, caller, called, said):
    check(folder, {"main.tf": caller, "m/main.tf": called}, said)


def test_errors_are_collected_across_blocks_files_and_modules(folder):
    files = {
        "a.tf": 'variable "1" {}\noutput "o" {}\nmodule "m" { source = "./m" }',
        "b.tf": "locals {",
        "m/main.tf": "wrong {}",
    }
    places = {str(found.range) for found in folder.errors(files).diagnostics}
    assert places == {"a.tf:1", "a.tf:2", "b.tf:1", "m/main.tf:1"}


def test_depth_and_number_of_calls_are_limited(folder):
    def calls(level, names):
        return "".join(f'module "{name}" {{ source = "../{level + 1}" }}\n' for name in names)

    folder.write({"main.tf": 'module "a" { source = "./0" }', "40/main.tf": ""})
    deep = folder.errors({f"{level}/main.tf": calls(level, "a") for level in range(40)})
    assert "nested too deeply" in str(deep)
    wide = {f"{level}/main.tf": calls(level, "abcd") for level in range(20)} | {"20/main.tf": ""}
    assert [found.summary for found in folder.errors(wide).diagnostics] == ["Too many module calls"]
