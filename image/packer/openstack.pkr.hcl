# An image in Glance. Credentials come from OS_CLOUD or an openrc file's variables.

variable "source_image" {
  type        = string
  description = "Name of the cloud image in Glance."
  default     = ""
}

variable "ssh_username" {
  type        = string
  description = "That image's default user."
  default     = "ubuntu"
}

variable "flavor" {
  type        = string
  description = "The flavor to build on. Its disk becomes the least that a node needs."
  default     = ""
}

variable "networks" {
  type        = list(string)
  description = "IDs of the networks to build on."
  default     = []
}

variable "floating_ip_network" {
  type        = string
  description = "Needed if Packer cannot reach those networks."
  default     = ""
}

variable "security_groups" {
  type        = list(string)
  description = "One of them must admit SSH."
  default     = ["default"]
}

source "openstack" "node" {
  image_name          = var.name
  source_image_name   = var.source_image
  flavor              = var.flavor
  networks            = var.networks
  floating_ip_network = var.floating_ip_network
  security_groups     = var.security_groups
  ssh_username        = var.ssh_username
}
