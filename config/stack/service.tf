resource "terraform_data" "service" {
  input = {
    name  = "web"
    notes = "Edits to this line are ignored."
  }

  depends_on = [local_file.page]

  lifecycle {
    replace_triggered_by = [terraform_data.release]
    ignore_changes       = [input["notes"]]
  }

  provisioner "local-exec" {
    command = "echo \"deployed ${self.input.name}\" | tee -a out/service.log"
  }

  provisioner "local-exec" {
    when    = destroy
    command = "sh scripts/teardown.sh ${self.input.name}"
  }
}
