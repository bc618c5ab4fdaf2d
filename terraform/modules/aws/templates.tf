data "aws_ami" "host" {
  most_recent = true
  owners      = var.ami_id == null ? ["136693071363"] : null # Debian's account

  filter {
    name   = var.ami_id == null ? "name" : "image-id"
    values = [coalesce(var.ami_id, "debian-13-${var.architecture}-*")]
  }
}

# Fails the plan, and not the boot, if a secret has not been stored. It reads no value.
data "aws_secretsmanager_secret" "role" {
  for_each = toset([for host in local.hosts : host.role])
  name     = "${var.name}/${each.key}"
}

resource "aws_launch_template" "host" {
  for_each               = local.hosts
  name_prefix            = "${var.name}-${each.key}-"
  image_id               = data.aws_ami.host.id
  instance_type          = each.value.type
  user_data              = base64gzip(module.hosts.cloud_init[each.key])
  update_default_version = true
  vpc_security_group_ids = [aws_security_group.this[each.value.kind].id]
  tags                   = local.tags

  iam_instance_profile {
    arn = aws_iam_instance_profile.host[each.key].arn
  }

  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  block_device_mappings {
    device_name = data.aws_ami.host.root_device_name
    ebs {
      encrypted             = true
      volume_type           = "gp3"
      volume_size           = each.value.disk_gb
      delete_on_termination = true
    }
  }

  # Metal has KVM already and rejects these options, so SMT goes off in the OS.
  dynamic "cpu_options" {
    for_each = each.key == "worker-microvm" && !strcontains(each.value.type, ".metal") ? [1] : []
    content {
      nested_virtualization = "enabled"
    }
  }

  tag_specifications {
    resource_type = "instance"
    tags          = merge(local.tags, { Name = "${var.name}-${each.key}" })
  }

  lifecycle {
    precondition {
      condition     = length(base64gzip(module.hosts.cloud_init[each.key])) <= 16384 * 4 / 3
      error_message = "The user data passes EC2's 16 KiB. Use fewer or shorter artifact URLs."
    }
  }

  # A host needs all of this in its first seconds.
  depends_on = [
    aws_route.nat,
    aws_vpc_endpoint.s3, # adding it later would break downloads in progress
    aws_route_table_association.private,
    aws_vpc_security_group_egress_rule.internet,
    aws_iam_role_policy.host,
    aws_secretsmanager_secret_version.policy,
  ]
}
