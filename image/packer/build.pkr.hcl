variable "rkeboot" {
  type        = string
  description = "Path of rkeboot for the image's CPU. One from `bundle --embed` needs no network."
}

variable "config" {
  type        = string
  description = "Path of the rkeboot file that says which release to bake."
}

variable "name" {
  type        = string
  description = "Name of the image."
  default     = "rkeboot-node"
}

variable "first_boot_unit" {
  type        = bool
  description = "Have every boot run rkeboot, so that user-data can be the plain file."
  default     = false
}

# Choose one source: packer build -only=qemu.node .
build {
  sources = ["source.qemu.node", "source.openstack.node"]

  provisioner "file" {
    source      = var.rkeboot
    destination = "/var/tmp/rkeboot"
  }

  # The file may hold credentials, and a deleted file lingers on a disk.
  provisioner "shell" {
    inline = ["mkdir -m 0700 /dev/shm/rkeboot"]
  }

  provisioner "file" {
    source      = var.config
    destination = "/dev/shm/rkeboot/config.yaml"
  }

  provisioner "shell" {
    script          = "${path.root}/provision.sh"
    execute_command = "sudo sh '{{ .Path }}' --first-boot-unit=${var.first_boot_unit}"
  }
}
