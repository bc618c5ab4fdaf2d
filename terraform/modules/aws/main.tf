terraform {
  required_version = ">= 1.9"
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.33" # the first with nested_virtualization
    }
  }
}

data "aws_partition" "this" {}
data "aws_region" "this" {}
data "aws_caller_identity" "this" {}

locals {
  region = data.aws_region.this.region
  # format(local.arn, service, resource) names a resource of this account and region.
  arn  = "arn:${data.aws_partition.this.partition}:%s:${local.region}:${data.aws_caller_identity.this.account_id}:%s"
  tags = merge(var.tags, { "sandfleet:fleet" = var.name })

  dispatcher_port = 8642
  domain          = "${var.name}.internal"

  nats = { for i in range(3) : "nats-${i + 1}" => i }
  groups = merge(
    { dispatcher = { kind = "dispatcher", type = var.dispatchers.instance_type, disk_gb = var.dispatchers.disk_gb, min = var.dispatchers.count, max = var.dispatchers.count * 2 } },
    { for tier, w in var.workers : "worker-${tier}" => { kind = "worker", type = w.instance_type, disk_gb = w.disk_gb, min = w.min_size, max = w.max_size } },
  )
  hosts = merge(
    { for name, _ in local.nats : name => { role = "nats", kind = "nats", type = var.nats.instance_type, disk_gb = 20 } },
    { for name, group in local.groups : name => merge(group, { role = name }) },
  )

  group_files = {
    worker     = ["lifecycle", "sandfleet-lifecycle.service"]
    dispatcher = ["lifecycle", "sandfleet-lifecycle.service", "report-load", "sandfleet-report-load.service", "sandfleet-report-load.timer"]
  }
  read_secret = "aws secretsmanager get-secret-value --region ${local.region} --query SecretString --output text --secret-id"
}

# The policy is no secret. It is kept here so that a change reaches running hosts.
resource "aws_secretsmanager_secret" "policy" {
  name_prefix             = "${var.name}-policy-"
  recovery_window_in_days = 0
  tags                    = local.tags
}

resource "aws_secretsmanager_secret_version" "policy" {
  secret_id     = aws_secretsmanager_secret.policy.id
  secret_string = var.policy
}

module "hosts" {
  source = "../hosts"

  artifacts       = var.artifacts
  workers         = { for tier, w in var.workers : tier => { images = w.images, slots = w.slots, disk_gb = w.disk_gb } }
  image_revision  = var.image_revision
  otlp_endpoint   = var.otlp_endpoint
  drain_seconds   = var.drain_seconds
  store_gb        = floor(var.nats.disk_gb * 0.7)
  partitions      = var.nats.partitions
  blob_store      = "s3://${aws_s3_bucket.snapshots.id}?region=${local.region}"
  dispatcher_port = local.dispatcher_port
  port_domain     = var.port_domain == null ? null : "https://${var.port_domain}"
  policy          = var.policy
  policy_command  = "${local.read_secret} ${aws_secretsmanager_secret.policy.arn}"
  secrets_command = "${local.read_secret} \"${var.name}/$ROLE\""

  nats_servers = [for name, _ in local.nats : {
    host = "${name}.${local.domain}"
    disk = "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_${replace(aws_ebs_volume.nats[name].id, "-", "")}"
  }]

  extras = { for name, host in local.hosts : name => {
    packages = ["awscli"]
    units    = [for f in lookup(local.group_files, host.kind, []) : f if endswith(f, ".timer") || f == "sandfleet-lifecycle.service"]
    files = merge(
      { "/etc/sandfleet/aws.env" = "AWS_DEFAULT_REGION=${local.region}\nFLEET=${var.name}\nGROUP=${var.name}-${name}\nPORT=${local.dispatcher_port}\n" },
      { for f in lookup(local.group_files, host.kind, []) :
        "${strcontains(f, ".") ? "/etc/systemd/system" : "/usr/lib/sandfleet"}/${f}" => file("${path.module}/files/${f}")
      },
    )
  } }
}
