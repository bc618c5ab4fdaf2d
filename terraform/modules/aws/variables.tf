variable "name" {
  description = "Starts the name of every resource. Hosts read the secrets <name>/<role>, and NATS is at nats-N.<name>.internal."
  type        = string
  default     = "sandfleet"

  validation {
    condition     = can(regex("^[a-z]([a-z0-9-]{0,22}[a-z0-9])?$", var.name))
    error_message = "Use up to 24 lower-case letters, digits and inner hyphens, starting with a letter."
  }
}

variable "zones" {
  description = "Three availability zones, one for each NATS server."
  type        = list(string)

  validation {
    condition     = length(var.zones) == 3 && length(distinct(var.zones)) == 3
    error_message = "List three different zones, so that the queue outlives the loss of one."
  }
}

variable "vpc_cidr" {
  description = "The addresses of the fleet's own VPC."
  type        = string
  default     = "10.42.0.0/16"

  validation {
    condition     = can(cidrnetmask(var.vpc_cidr)) && can(regex("/(1[6-9]|2[0-2])$", var.vpc_cidr))
    error_message = "Give an IPv4 block from /16 to /22."
  }
}

variable "single_nat_gateway" {
  description = "Share one NAT gateway among the zones, which is cheaper and fails with its zone."
  type        = bool
  default     = false
}

variable "api" {
  description = "The load balancer: its ACM certificate, who may connect, and whether it has public addresses."
  type = object({
    certificate_arn = string
    allowed_cidrs   = list(string)
    public          = optional(bool, false)
  })

  validation {
    condition     = can(regex("^arn:[a-z-]+:acm:", var.api.certificate_arn))
    error_message = "certificate_arn must be the ARN of an ACM certificate; the API is served only over TLS."
  }
  validation {
    condition     = length(var.api.allowed_cidrs) > 0 && alltrue([for cidr in var.api.allowed_cidrs : can(cidrnetmask(cidr))])
    error_message = "allowed_cidrs must list at least one IPv4 block, such as 203.0.113.7/32."
  }
}

variable "port_domain" {
  description = "A domain that holds nothing else, under which each port of a session gets a host on the load balancer. Unset, no browser can open a port."
  type        = string
  default     = null

  validation {
    condition     = var.port_domain == null || can(regex("^([a-z0-9-]{1,63}\\.)+[a-z][a-z0-9-]{0,62}$", var.port_domain))
    error_message = "Give a lower-case domain such as sandboxes.example, with no scheme, wildcard or port."
  }
}

variable "port_certificate_arn" {
  description = "An ACM certificate for *.<port_domain>."
  type        = string
  default     = null

  validation {
    condition     = var.port_domain == null ? var.port_certificate_arn == null : can(regex("^arn:[a-z-]+:acm:", var.port_certificate_arn))
    error_message = "Give port_domain and port_certificate_arn together: the second is the ARN of an ACM certificate for *.<port_domain>."
  }
}

variable "port_zone" {
  description = "The Route 53 zone in which to point *.<port_domain> at the load balancer. Unset, that record is yours to make."
  type        = object({ id = string }) # so that a plan can tell that there is one before the zone exists
  default     = null

  validation {
    condition     = var.port_zone == null || var.port_domain != null
    error_message = "port_zone needs a port_domain."
  }
}

variable "nats" {
  description = "The NATS servers. client_cidrs may connect to them directly, as tenants. partitions is that of the hosts module."
  type = object({
    instance_type = optional(string, "m7i.large")
    disk_gb       = optional(number, 100)
    partitions    = optional(number, 1)
    client_cidrs  = optional(list(string), [])
  })
  default = {}

  validation {
    condition     = alltrue([for cidr in var.nats.client_cidrs : can(cidrnetmask(cidr)) && !endswith(cidr, "/0")])
    error_message = "client_cidrs must be IPv4 blocks of your own networks, not the whole internet."
  }
}

variable "dispatchers" {
  description = "The dispatchers. Their disks need room for three times the largest image, which they publish."
  type = object({
    instance_type = optional(string, "c7i.large")
    count         = optional(number, 2)
    disk_gb       = optional(number, 100)
  })
  default = {}

  validation {
    condition     = var.dispatchers.count >= 1
    error_message = "A fleet needs at least one dispatcher."
  }
}

variable "workers" {
  description = "A group for each tier. It is scaled to keep waiting and running jobs at target_load percent of its slots."
  type = map(object({
    instance_type = string
    min_size      = optional(number, 1)
    max_size      = optional(number, 4)
    target_load   = optional(number, 70)
    disk_gb       = optional(number, 100)
    images        = optional(list(string), ["data"])
    slots         = optional(number)
  }))

  validation {
    condition     = can(regex("\\.metal(-[0-9]+xl)?$|^[cmr]8i\\.", try(var.workers.microvm.instance_type, ".metal")))
    error_message = "The microvm tier needs KVM: choose a .metal or .metal-NNxl type, or a C8i, M8i or R8i, which have nested virtualization."
  }
  validation {
    condition     = alltrue([for w in var.workers : w.min_size >= 1 && w.max_size >= w.min_size && w.target_load > 0])
    error_message = "Each group needs 1 <= min_size <= max_size, and a target_load above 0. A tier that no worker has served refuses jobs, so it could not grow from 0."
  }
}

variable "architecture" {
  description = "The processor of every host, and of the artifacts: amd64 or arm64."
  type        = string
  default     = "amd64"

  validation {
    condition = alltrue([
      for type in concat([var.nats.instance_type, var.dispatchers.instance_type], [for w in var.workers : w.instance_type]) :
      var.architecture == (can(regex("^(a1|[a-z]+[0-9]+g[a-z]*)\\.", type)) ? "arm64" : "amd64")
    ])
    error_message = "Give amd64 or arm64, and choose instance types of that architecture for nats, dispatchers and workers."
  }
}

variable "ami_id" {
  description = "A Debian 13 image with cloud-init. Unset, it is Debian's newest, and an apply after a new release rolls the groups."
  type        = string
  default     = null
}

variable "image_revision" {
  description = "Any text. Change it to have base and data built again, with Debian's updates."
  type        = string
  default     = ""
}

variable "artifacts" {
  description = "What hosts download; see the hosts module. Hosts may read exactly the s3:// objects named here."
  type        = any
}

variable "policy" {
  description = "The text of the policy file. A change reaches running hosts in about a minute."
  type        = string
}

variable "otlp_endpoint" {
  description = "Where dispatchers and workers send traces and metrics, by OTLP over HTTP."
  type        = string
  default     = null
}

variable "drain_seconds" {
  description = "How long a host that is to be terminated may take to finish its jobs."
  type        = number
  default     = 300
}

variable "worker_egress_ports" {
  description = "TCP ports besides 80 and 443 that the policy's networks use."
  type        = set(number)
  default     = []
}

variable "extra_policy_arns" {
  description = "IAM policies for every host, as an agent in artifacts.packages may need."
  type        = list(string)
  default     = []
}

variable "tags" {
  description = "Tags for the resources."
  type        = map(string)
  default     = {}
}
