# A fleet to try: one dispatcher, and microVMs on nested virtualization.

variable "region" { type = string }
variable "certificate_arn" { type = string }
variable "allowed_cidrs" { type = list(string) }
variable "artifacts" { type = any }

variable "policy_file" {
  type    = string
  default = "policy.hcl"
}

variable "port_domain" {
  type    = string
  default = null
}

variable "port_certificate_arn" {
  type    = string
  default = null
}

provider "aws" {
  region = var.region
}

module "fleet" {
  source = "../../modules/aws"

  zones              = [for letter in ["a", "b", "c"] : "${var.region}${letter}"]
  single_nat_gateway = true
  api                = { certificate_arn = var.certificate_arn, allowed_cidrs = var.allowed_cidrs, public = true }
  artifacts          = var.artifacts
  policy             = file(var.policy_file)

  port_domain          = var.port_domain
  port_certificate_arn = var.port_certificate_arn

  nats        = { instance_type = "t3.medium", disk_gb = 30 }
  dispatchers = { instance_type = "t3.medium", count = 1, disk_gb = 30 }
  workers     = { microvm = { instance_type = "m8i.2xlarge", max_size = 2 } }
}

output "load_balancer" { value = module.fleet.load_balancer }
