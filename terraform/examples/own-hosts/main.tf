# User data for machines that you rent or own. Put each role's bundle from
# make-secrets on its machines as /root/sandfleet.json, or name another command.

variable "nats_hosts" { type = list(string) }
variable "artifacts" { type = any }
variable "policy_file" { type = string }

variable "port_domain" {
  type    = string
  default = null
}

module "hosts" {
  source = "../../modules/hosts"

  nats_servers    = [for host in var.nats_hosts : { host = host }]
  workers         = { microvm = {} }
  artifacts       = var.artifacts
  port_domain     = var.port_domain
  policy          = file(var.policy_file)
  secrets_command = "cat /root/sandfleet.json"
}

output "cloud_init" { value = module.hosts.cloud_init }
output "files" { value = module.hosts.files }
