mock_provider "aws" {
  mock_data "aws_partition" { defaults = { partition = "aws" } }
  mock_data "aws_region" { defaults = { region = "eu-west-1" } }
  mock_data "aws_caller_identity" { defaults = { account_id = "123456789012" } }
  mock_resource "aws_ebs_volume" { defaults = { id = "vol-0123456789abcdef0" } }
  mock_resource "aws_launch_template" { defaults = { id = "lt-0123456789abcdef0", latest_version = 1 } }
  mock_resource "aws_iam_instance_profile" { defaults = { arn = "arn:aws:iam::123456789012:instance-profile/host" } }
  mock_resource "aws_secretsmanager_secret" { defaults = { arn = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:sandfleet-policy-1-AbCdEf" } }
  mock_resource "aws_s3_bucket" { defaults = { id = "sandfleet-snapshots-1", arn = "arn:aws:s3:::sandfleet-snapshots-1" } }
  mock_resource "aws_lb" { defaults = { arn = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:loadbalancer/app/sandfleet/0123456789abcdef" } }
  mock_resource "aws_lb_listener" { defaults = { arn = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:listener/app/sandfleet/0123456789abcdef/0123456789abcdef" } }
  mock_resource "aws_lb_target_group" { defaults = { arn = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/sandfleet/0123456789abcdef" } }
}

variables {
  zones         = ["eu-west-1a", "eu-west-1b", "eu-west-1c"]
  api           = { certificate_arn = "arn:aws:acm:eu-west-1:123456789012:certificate/api", allowed_cidrs = ["10.0.0.0/8"] }
  policy        = "tenant \"acme\" { api_key_sha256 = [\"0000000000000000000000000000000000000000000000000000000000000000\"] }"
  otlp_endpoint = "https://collector.test:4318"
  workers = {
    microvm   = { instance_type = "m7i.metal-24xl" }
    container = { instance_type = "m7i.large" }
    process   = { instance_type = "m7i.large" }
  }
  artifacts = {
    sandfleet   = { url = "s3://releases/sandfleet.tar.gz", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }
    nats        = { url = "https://files.test/nats.tar.gz", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }
    firecracker = { url = "https://files.test/firecracker.tgz", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }
    containerd  = { url = "https://files.test/containerd.tar.gz", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }
    runc        = { url = "https://files.test/runc", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }
    packages    = { agent = { url = "s3://releases/agent.deb", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" } }
  }
}

run "security_properties" {
  assert {
    condition     = alltrue([for t in aws_launch_template.host : t.metadata_options[0].http_tokens == "required" && t.metadata_options[0].http_put_response_hop_limit == 1])
    error_message = "Every host must require IMDSv2 with a hop limit of 1."
  }
  assert {
    condition     = alltrue(concat([for t in aws_launch_template.host : tobool(t.block_device_mappings[0].ebs[0].encrypted)], [for v in aws_ebs_volume.nats : v.encrypted]))
    error_message = "Every disk must be encrypted."
  }
  assert {
    condition = alltrue([
      for rule in concat(values(aws_vpc_security_group_ingress_rule.link), values(aws_vpc_security_group_ingress_rule.caller)) :
      rule.security_group_id != aws_security_group.this["worker"].id
    ])
    error_message = "Workers must have no inbound port."
  }
  assert {
    condition     = alltrue([for tier, _ in var.workers : aws_launch_template.host["worker-${tier}"].vpc_security_group_ids == toset([aws_security_group.this["worker"].id])])
    error_message = "Workers must be in their own security group and no other."
  }
  assert {
    condition     = keys(aws_vpc_security_group_ingress_rule.caller) == ["balancer-10.0.0.0/8"] && aws_lb.api.internal
    error_message = "By default only the load balancer takes callers, and only private ones."
  }
  assert {
    condition = alltrue(concat(
      [for group in aws_autoscaling_group.this : group.vpc_zone_identifier == toset(aws_subnet.private[*].id)],
      [for server in aws_instance.nats : contains(aws_subnet.private[*].id, server.subnet_id)],
      [for subnet in aws_subnet.private : subnet.map_public_ip_on_launch != true],
    ))
    error_message = "Every host must be in a private subnet."
  }
  assert {
    condition     = aws_lb_listener.https.protocol == "HTTPS" && aws_lb_target_group.dispatcher.protocol == "HTTPS"
    error_message = "Both sides of the load balancer must use TLS."
  }
  assert {
    condition     = toset([for v in aws_ebs_volume.nats : v.availability_zone]) == toset(var.zones) && length(aws_volume_attachment.nats) == 3
    error_message = "Each zone must have a NATS server with its own disk."
  }
  assert {
    condition = alltrue([for name, _ in aws_instance.nats :
      can(regex("(?s)tls \\{.*sync_interval: always.*tls \\{.*users.conf", module.hosts.files[name]["/etc/sandfleet/nats.conf"])) &&
      strcontains(module.hosts.files[name]["/etc/sandfleet/host.env"], "Elastic_Block_Store_vol0123456789abcdef0")
    ])
    error_message = "NATS must use TLS, its users and its disk, and sync every write."
  }
  assert {
    condition = (
      strcontains(module.hosts.files["nats-1"]["/etc/sandfleet/nats.conf"], "max_file_store: 70GB") &&
      strcontains(module.hosts.files["dispatcher"]["/etc/sandfleet/dispatcher.env"], "--max-store-mb 71680")
    )
    error_message = "Dispatchers must know the limit of NATS's store, which must fit its disk."
  }
  assert {
    condition = [for s in jsondecode(aws_iam_role_policy.host["worker-process"].policy).Statement : [s.Action, s.Resource] if !startswith(s.Resource[0], local.bucket)] == [
      [["secretsmanager:GetSecretValue"], ["arn:aws:secretsmanager:eu-west-1:123456789012:secret:sandfleet/worker-process-??????", aws_secretsmanager_secret.policy.arn]],
      [["s3:GetObject"], ["arn:aws:s3:::releases/agent.deb", "arn:aws:s3:::releases/sandfleet.tar.gz"]],
      [["autoscaling:CompleteLifecycleAction"], ["arn:aws:autoscaling:eu-west-1:123456789012:autoScalingGroup:*:autoScalingGroupName/sandfleet-worker-process"]],
    ]
    error_message = "Outside the bucket of snapshots, a worker may read its own secret, the policy and the artifacts, and answer its own group's hooks."
  }
  assert {
    condition = alltrue(flatten([for policy in aws_iam_role_policy.host : [for s in jsondecode(policy.policy).Statement :
      !strcontains(join("", s.Action), "*") && (!contains(s.Resource, "*") || can(s.Condition))
    ]]))
    error_message = "No role may have a wildcard action, or a wildcard resource without a condition."
  }
  assert {
    condition = alltrue([for name, text in module.hosts.cloud_init :
      aws_launch_template.host[name].user_data == base64gzip(text) && strcontains(text, "secretsmanager get-secret-value") &&
      !can(regex("PRIVATE KEY|://[a-z-]+:[^$/\\s]+@|tenant \"acme\"", text))
    ])
    error_message = "Secrets and the policy must come from the secret store, never from user data."
  }
  assert {
    condition = alltrue([for name, group in aws_autoscaling_group.this :
      anytrue([for hook in group.initial_lifecycle_hook : hook.lifecycle_transition == "autoscaling:EC2_INSTANCE_TERMINATING" && hook.heartbeat_timeout > var.drain_seconds]) &&
      strcontains(module.hosts.files[name]["/etc/sandfleet/host.env"], "sandfleet-lifecycle.service") &&
      strcontains(module.hosts.files[name]["/etc/sandfleet/aws.env"], "GROUP=${group.name}\n")
    ])
    error_message = "Every group must drain before termination."
  }
  assert {
    condition = alltrue([for tier, _ in var.workers : contains(
      [for d in aws_autoscaling_policy.load[tier].target_tracking_configuration[0].customized_metric_specification[0].metric_dimension : d.value], tier
    )]) && strcontains(module.hosts.files.dispatcher["/etc/sandfleet/host.env"], "sandfleet-report-load.timer")
    error_message = "Each tier must scale on its own load, which dispatchers report."
  }
  assert {
    condition = (
      strcontains(module.hosts.files["worker-microvm"]["/etc/sandfleet/host.env"], "sandfleet-harden.service") &&
      strcontains(module.hosts.files["worker-microvm"]["/etc/sandfleet/worker.env"], "OTEL_EXPORTER_OTLP_ENDPOINT=https://collector.test:4318") &&
      aws_vpc_security_group_egress_rule.internet["worker-4318"].to_port == 4318
    )
    error_message = "Workers must get the host settings, and reach the collector."
  }
  assert {
    condition     = !can(regex("UNITS=[^\n]*containerd", module.hosts.files["worker-container"]["/etc/sandfleet/host.env"]))
    error_message = "A worker starts a containerd of its own, so the host must run none."
  }
  assert {
    condition     = alltrue([for t in aws_launch_template.host : length(t.cpu_options) == 0])
    error_message = "Metal rejects cpu_options, and other hosts need none."
  }
  assert {
    condition     = length(aws_lb_listener_certificate.ports) + length(aws_route53_record.ports) == 0 && !strcontains(module.hosts.cloud_init.dispatcher, "--port-domain")
    error_message = "Without port_domain, nothing is made for ports."
  }
}

run "ports" {
  command = plan
  variables {
    port_domain          = "sandboxes.test"
    port_certificate_arn = "arn:aws:acm:eu-west-1:123456789012:certificate/ports"
    port_zone            = { id = "Z1" }
  }

  assert {
    condition     = strcontains(module.hosts.files.dispatcher["/etc/sandfleet/dispatcher.env"], " --port-domain https://sandboxes.test\n") && aws_lb.api.preserve_host_header
    error_message = "Dispatchers must get each request's Host, and give out the load balancer's port, not their own."
  }
  assert {
    condition     = [for c in aws_lb_listener_certificate.ports : [c.listener_arn, c.certificate_arn]] == [[aws_lb_listener.https.arn, var.port_certificate_arn]]
    error_message = "The listener must have the wildcard's certificate."
  }
  assert {
    condition     = [for r in aws_route53_record.ports : [r.zone_id, r.name, r.alias[0].name]] == [["Z1", "*.sandboxes.test", aws_lb.api.dns_name]]
    error_message = "The wildcard must lead to the load balancer."
  }
}

run "a_port_domain_needs_a_certificate" {
  command = plan
  variables {
    port_domain = "sandboxes.test"
  }
  expect_failures = [var.port_certificate_arn]
}

run "a_port_domain_has_no_wildcard" {
  command = plan
  variables {
    port_domain          = "*.sandboxes.test"
    port_certificate_arn = "arn:aws:acm:eu-west-1:123456789012:certificate/ports"
  }
  expect_failures = [var.port_domain]
}

run "a_port_zone_needs_a_domain" {
  command = plan
  variables {
    port_zone = { id = "Z1" }
  }
  expect_failures = [var.port_zone]
}

run "snapshots" {
  command = plan

  assert {
    condition = alltrue([for tier, _ in var.workers :
      [for s in jsondecode(aws_iam_role_policy.host["worker-${tier}"].policy).Statement :
        join(" ", s.Action, [for r in s.Resource : trimprefix(r, "arn:aws:s3:::sandfleet-snapshots-1")], try([s.Condition.StringLike["s3:prefix"]], []))
        if strcontains(join(" ", s.Resource), "snapshots")
        ] == [
        "s3:ListBucket  ${tier}/*",
        "s3:GetObject /${tier}/*",
        "s3:PutObject /${tier}/*/chunks/* /${tier}/*/manifests/* /${tier}/*/writers/*",
        "s3:DeleteObject /${tier}/*/manifests/* /${tier}/*/writers/*",
      ]
    ])
    error_message = "A worker must reach only its own tier's snapshots, and may delete no chunk."
  }
  assert {
    condition = [for s in jsondecode(aws_iam_role_policy.host["dispatcher"].policy).Statement : [s.Action, s.Resource] if startswith(s.Resource[0], local.bucket)] == [
      [["s3:ListBucket"], ["arn:aws:s3:::sandfleet-snapshots-1"]],
      [["s3:GetObject", "s3:PutObject", "s3:DeleteObject"], ["arn:aws:s3:::sandfleet-snapshots-1/*"]],
    ]
    error_message = "A dispatcher may use the objects of every tier, and change no setting of the bucket."
  }
  assert {
    condition     = !anytrue([for name, _ in aws_instance.nats : strcontains(aws_iam_role_policy.host[name].policy, "snapshots")])
    error_message = "NATS servers have no use for the bucket."
  }
  assert {
    condition = alltrue([for name, group in local.groups :
      strcontains(module.hosts.files[name]["/etc/sandfleet/${group.kind}.env"], " --blob-store s3://sandfleet-snapshots-1?region=eu-west-1 ")
    ])
    error_message = "Every worker and dispatcher must be given the bucket."
  }
  assert {
    condition = alltrue([
      aws_s3_bucket_public_access_block.snapshots.block_public_acls, aws_s3_bucket_public_access_block.snapshots.block_public_policy,
      aws_s3_bucket_public_access_block.snapshots.ignore_public_acls, aws_s3_bucket_public_access_block.snapshots.restrict_public_buckets,
      one(aws_s3_bucket_server_side_encryption_configuration.snapshots.rule).apply_server_side_encryption_by_default[0].sse_algorithm == "AES256",
      [for s in jsondecode(aws_s3_bucket_policy.snapshots.policy).Statement : [s.Effect, s.Condition.Bool["aws:SecureTransport"]]] == [["Deny", "false"]],
    ])
    error_message = "The bucket must be private and encrypted, and refuse calls without TLS."
  }
  assert {
    condition     = alltrue([for rule in aws_s3_bucket_lifecycle_configuration.snapshots.rule : length(rule.expiration) + length(rule.transition) == 0])
    error_message = "An old chunk may be part of a new snapshot, so none may expire by age."
  }
  assert {
    condition     = aws_vpc_endpoint.s3.route_table_ids == toset(aws_route_table.private[*].id)
    error_message = "Every zone must reach S3 without its NAT gateway."
  }
}

run "nested_virtualization" {
  command = plan
  variables {
    workers = { microvm = { instance_type = "m8i.2xlarge" } }
  }

  assert {
    condition     = aws_launch_template.host["worker-microvm"].cpu_options[0].nested_virtualization == "enabled"
    error_message = "A microVM host that is not metal needs nested virtualization."
  }
}

run "refuses_unsafe_settings" {
  command = plan
  variables {
    workers = { microvm = { instance_type = "m7i.4xlarge" } }
    zones   = ["eu-west-1a", "eu-west-1a", "eu-west-1b"]
    api     = { certificate_arn = "", allowed_cidrs = ["10.0.0.0/8"] }
    nats    = { client_cidrs = ["0.0.0.0/0"] }
  }
  expect_failures = [var.workers, var.zones, var.api, var.nats]
}
