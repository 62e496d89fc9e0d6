# A qcow2 for OpenStack or Harvester, from any amd64 cloud image that has cloud-init.

variable "base_image" {
  type        = string
  description = "Path or URL of the cloud image."
  default     = ""
}

variable "base_checksum" {
  type        = string
  description = "Its checksum, as sha256:HEX or file:URL."
  default     = ""
}

variable "ssh_key" {
  type        = string
  description = "Path of a private key with no passphrase, beside its .pub. It serves only the build."
  default     = ""
}

variable "disk_size" {
  type        = string
  description = "At least the cloud image's own size."
  default     = "12G"
}

variable "accelerator" {
  type        = string
  description = "kvm, or tcg where there is none."
  default     = "kvm"
}

variable "cpu" {
  type        = string
  description = "QEMU's CPU model. Its own default is faster under tcg, but too old for RHEL 9."
  default     = "max"
}

variable "offline" {
  type        = bool
  description = "Cut the build's VM off from every network."
  default     = false
}

variable "output_directory" {
  type    = string
  default = "output"
}

source "qemu" "node" {
  iso_url      = var.base_image
  iso_checksum = var.base_checksum
  disk_image   = true
  disk_size    = var.disk_size
  disk_discard = "unmap"
  accelerator  = var.accelerator
  memory       = 2048
  headless     = true

  cd_label = "cidata"
  cd_files = ["${path.root}/seed/user-data", "${path.root}/seed/meta-data", "${var.ssh_key}.pub"]

  qemuargs = [
    ["-cpu", var.cpu],
    ["-netdev", "user,id=user.0,restrict=${var.offline ? "on" : "off"},hostfwd=tcp:127.0.0.1:{{ .SSHHostPort }}-:22"],
    ["-serial", "file:${var.output_directory}/console.log"],
  ]
  boot_wait = "1s"

  ssh_username           = "packer"
  ssh_private_key_file   = var.ssh_key
  ssh_timeout            = "20m"
  ssh_handshake_attempts = 200 # sshd answers before the key is in place

  # The build's account goes last, since the build runs under it.
  shutdown_command = "sudo sh -c 'userdel --force --remove packer; rm /etc/sudoers.d/90-cloud-init-users; poweroff'"

  output_directory = var.output_directory
  vm_name          = "${var.name}.qcow2"
  format           = "qcow2"
}
