# A small stack that needs no server or cloud. `make run` copies it to tour/stack, and keeps
# that copy in sync. Try these there:
#
# - Edit or delete out/index.html. The drift is reported and undone.
# - Change the greeting. The page is rewritten, and the service is deployed again.
# - Change the service's `notes`. Nothing happens, as `ignore_changes` covers them.
# - Delete service.tf, and scripts/ with it. The teardown script still runs, once.

variable "greeting" {
  type    = string
  default = "Hello from reconciler"
}

resource "local_file" "page" {
  filename        = "${path.module}/out/index.html"
  content         = "<h1>${var.greeting}</h1>\n"
  file_permission = "0644"
}

resource "terraform_data" "release" {
  input = var.greeting
}

output "page" {
  value = local_file.page.filename
}
