variable "nats_servers" {
  description = "The three NATS servers, named nats-1 to nats-3 in this order. disk is a block device for the queue, formatted if blank."
  type = list(object({
    host         = string
    client_port  = optional(number, 4222)
    cluster_port = optional(number, 6222)
    disk         = optional(string, "")
  }))

  validation {
    condition     = length(var.nats_servers) == 3 && length(distinct([for s in var.nats_servers : [s.host, s.client_port]])) == 3
    error_message = "List three different servers: with fewer, the loss of one stops the queue."
  }
  validation {
    condition     = alltrue([for s in var.nats_servers : can(regex("^[A-Za-z0-9.-]+$", s.host)) && can(regex("^(/dev/[\\w./:-]+)?$", s.disk))])
    error_message = "A host is a DNS name or an IPv4 address, with no scheme or port, and a disk is a path under /dev."
  }
}

variable "store_gb" {
  description = "The GiB of jobs and results that each NATS server may hold. Leave a quarter of its disk for NATS's own logs."
  type        = number
  default     = 10

  validation {
    condition     = var.store_gb >= 1 && floor(var.store_gb) == var.store_gb
    error_message = "Give whole GiB, at least 1."
  }
}

variable "partitions" {
  description = "The parts of each tier's queue, which the NATS servers lead apart. It can be raised, but a tier keeps those that it has."
  type        = number
  default     = 1

  validation {
    condition     = var.partitions >= 1 && var.partitions <= 32 && floor(var.partitions) == var.partitions
    error_message = "Give a whole number from 1 to 32."
  }
}

variable "blob_store" {
  description = "The s3:// URL of a bucket for snapshots. Unset, they are kept in NATS, and may take half of store_gb. Hosts log in with the file aws-credentials of their secret, or else with their instance's role."
  type        = string
  default     = null

  validation {
    condition     = var.blob_store == null || can(regex("^s3://[a-z0-9][a-z0-9.-]+(/[\\w./-]*)?\\?([\\w.:/=-]+&)*region=[\\w-]+(&[\\w.:/=-]+)*$", var.blob_store))
    error_message = "Give a URL with a region, such as s3://snapshots?region=us-east-1&endpoint=https://s3.example.com, with no password or space in it."
  }
}

variable "workers" {
  description = "Settings for each tier's workers. Dispatchers' hosts publish the images to the catalogue, and the first is the tier's default. Fetched images may take 40% of disk_gb, the size of a worker's disk. Unset, that and slots are the worker's choice."
  type = map(object({
    images  = optional(list(string), ["data"])
    slots   = optional(number)
    disk_gb = optional(number)
  }))

  validation {
    condition     = length(var.workers) > 0 && length(setsubtract(keys(var.workers), ["process", "container", "microvm"])) == 0
    error_message = "Name at least one tier, of process, container and microvm."
  }
  validation {
    condition = alltrue([for tier, w in var.workers :
      length(w.images) > 0 && length(setsubtract(w.images, concat(["base", "data"], keys(var.artifacts.images), tier == "process" ? ["host"] : []))) == 0
    ])
    error_message = "List at least one image, of base, data and the keys of artifacts.images. The process tier also takes host."
  }
  validation {
    condition     = alltrue([for w in var.workers : can(regex("^[1-9][0-9]*$", coalesce(w.slots, 1)))])
    error_message = "slots must be a whole number above 0."
  }
  validation {
    condition     = alltrue([for w in var.workers : coalesce(w.disk_gb, 1) >= 1])
    error_message = "disk_gb must be at least 1."
  }
  validation {
    condition     = !contains(keys(var.workers), "microvm") || var.artifacts.firecracker != null
    error_message = "The microvm tier needs artifacts.firecracker."
  }
  validation {
    condition     = !contains(keys(var.workers), "container") || (var.artifacts.containerd != null && var.artifacts.runc != null)
    error_message = "The container tier needs artifacts.containerd and artifacts.runc."
  }
}

variable "image_revision" {
  description = "Any text. Change it to have base and data built again, with Debian's updates."
  type        = string
  default     = ""
}

variable "artifacts" {
  description = "What hosts download, each with the SHA-256 that it must have. docs/deploy.md says what each file is."
  type = object({
    sandfleet   = object({ url = string, sha256 = string })
    nats        = object({ url = string, sha256 = string })
    firecracker = optional(object({ url = string, sha256 = string }))
    kernel      = optional(object({ url = string, sha256 = string }))
    containerd  = optional(object({ url = string, sha256 = string }))
    runc        = optional(object({ url = string, sha256 = string }))
    images      = optional(map(object({ url = string, sha256 = string })), {})
    packages    = optional(map(object({ url = string, sha256 = string })), {})
  })

  validation {
    condition = alltrue([
      for a in concat([for key, a in var.artifacts : a if !contains(["images", "packages"], key)], values(var.artifacts.images), values(var.artifacts.packages)) :
      can(regex("^(https|s3)://[^/@\\s]+/\\S+$", a.url)) && can(regex("^[0-9a-fA-F]{64}$", a.sha256)) if a != null
    ])
    error_message = "Each artifact needs an https:// or s3:// URL with no password or space in it, and a SHA-256 of 64 hex digits."
  }
  validation {
    condition     = alltrue([for name in concat(keys(var.artifacts.images), keys(var.artifacts.packages)) : can(regex("^[a-z0-9][a-z0-9._-]*$", name))])
    error_message = "Name images and packages with lower-case letters, digits, dots, hyphens and underscores."
  }
}

variable "policy" {
  description = "The text of the policy file. It holds digests and paths, and no secret."
  type        = string

  validation {
    condition     = can(regex("(?m)^[^#/\\n]*api_key_sha256\\s*=\\s*\\[\\s*[^\\]\\s]", var.policy))
    error_message = "The policy must give a tenant an API key, or nobody could call the fleet. Make one with `sandfleet key`, and pass the file's text, not its path."
  }
}

variable "policy_command" {
  description = "A shell command that prints the policy, run every minute. Without it, the policy is a file that cloud-init writes."
  type        = string
  default     = null
}

variable "secrets_command" {
  description = "A shell command that prints the JSON which make-secrets wrote for the role in $ROLE, run every minute. It must hold no secret itself."
  type        = string
}

variable "otlp_endpoint" {
  description = "Where dispatchers and workers send traces and metrics, by OTLP over HTTP."
  type        = string
  default     = null

  validation {
    condition     = var.otlp_endpoint == null || can(regex("^https?://[\\w.-]+(:[0-9]+)?(/[\\w./-]*)?$", var.otlp_endpoint))
    error_message = "Give a URL such as https://collector.example.com:4318, with no password in it."
  }
}

variable "drain_seconds" {
  description = "How long a stopping worker or dispatcher may take to finish its jobs."
  type        = number
  default     = 300

  validation {
    condition     = var.drain_seconds >= 1 && var.drain_seconds <= 3600 && floor(var.drain_seconds) == var.drain_seconds
    error_message = "Give whole seconds, from 1 to 3600."
  }
}

variable "bind_address" {
  description = "The IPv4 address on which NATS servers and dispatchers listen."
  type        = string
  default     = "0.0.0.0"

  validation {
    condition     = can(cidrnetmask("${var.bind_address}/32"))
    error_message = "Give an IPv4 address."
  }
}

variable "dispatcher_port" {
  description = "The port on which dispatchers serve HTTPS. They have no right to one below 1024."
  type        = number
  default     = 8642

  validation {
    condition     = var.dispatcher_port >= 1024 && var.dispatcher_port <= 65535
    error_message = "Give a port from 1024 to 65535."
  }
}

variable "port_domain" {
  description = "The domain under which each port of a session gets a host. Behind a load balancer, give the URL that browsers see, such as https://sandboxes.example. Unset, no browser can open a port."
  type        = string
  default     = null

  validation {
    condition     = var.port_domain == null || can(regex("^([a-z0-9-]{1,63}\\.)+[a-z][a-z0-9-]{0,62}$|^https://([a-z0-9-]{1,63}\\.)+[a-z][a-z0-9-]{0,62}(:[0-9]{1,5})?$", var.port_domain))
    error_message = "Give a lower-case domain such as sandboxes.example, or an https:// URL of one, with no wildcard or path."
  }
}

variable "extras" {
  description = "More for a host, by its name: Debian packages, files by path, and units to start. Files under /usr/lib/sandfleet are executable."
  type = map(object({
    packages = optional(list(string), [])
    files    = optional(map(string), {})
    units    = optional(list(string), [])
  }))
  default = {}
}
