# All three tiers behind an internal load balancer, with microVMs on bare metal.

variable "region" { type = string }
variable "zones" { type = list(string) }
variable "ami_id" { type = string }
variable "certificate_arn" { type = string }
variable "agent_cidrs" { type = list(string) }
variable "otlp_endpoint" { type = string }
variable "artifacts" { type = any }
variable "policy_file" { type = string }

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

  zones         = var.zones
  ami_id        = var.ami_id
  api           = { certificate_arn = var.certificate_arn, allowed_cidrs = var.agent_cidrs }
  artifacts     = var.artifacts
  policy        = file(var.policy_file)
  otlp_endpoint = var.otlp_endpoint
  drain_seconds = 900

  port_domain          = var.port_domain
  port_certificate_arn = var.port_certificate_arn

  nats        = { instance_type = "m7i.xlarge", disk_gb = 500, client_cidrs = var.agent_cidrs }
  dispatchers = { count = 3 }
  workers = {
    microvm   = { instance_type = "m7i.metal-24xl", min_size = 3, max_size = 12, disk_gb = 300, images = ["data", "base"] }
    container = { instance_type = "m7i.4xlarge", min_size = 2, max_size = 10 }
    process   = { instance_type = "c7i.4xlarge", min_size = 2, max_size = 20 }
  }
}

output "load_balancer" { value = module.fleet.load_balancer }
output "nats_urls" { value = module.fleet.nats_urls }
output "network" { value = module.fleet.network }
