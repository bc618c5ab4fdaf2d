resource "aws_ebs_volume" "nats" {
  for_each          = local.nats
  availability_zone = var.zones[each.value]
  type              = "gp3"
  size              = var.nats.disk_gb
  encrypted         = true
  tags              = merge(local.tags, { Name = "${var.name}-${each.key}" })
}

resource "aws_instance" "nats" {
  for_each  = local.nats
  subnet_id = aws_subnet.private[each.value].id
  tags      = merge(local.tags, { Name = "${var.name}-${each.key}" })

  launch_template {
    id      = aws_launch_template.host[each.key].id
    version = aws_launch_template.host[each.key].latest_version
  }

  # An apply would replace all three at once. Use -replace on one at a time.
  lifecycle {
    ignore_changes = [launch_template, user_data, user_data_base64]
  }
}

resource "aws_volume_attachment" "nats" {
  for_each                       = local.nats
  instance_id                    = aws_instance.nats[each.key].id
  volume_id                      = aws_ebs_volume.nats[each.key].id
  device_name                    = "/dev/sdf"
  stop_instance_before_detaching = true
}

resource "aws_route53_zone" "internal" {
  name = local.domain
  tags = local.tags

  vpc {
    vpc_id = aws_vpc.this.id
  }

  # Tenants that use NATS associate their own VPCs.
  lifecycle {
    ignore_changes = [vpc]
  }
}

resource "aws_route53_record" "nats" {
  for_each = local.nats
  zone_id  = aws_route53_zone.internal.zone_id
  name     = "${each.key}.${local.domain}"
  type     = "A"
  ttl      = 10
  records  = [aws_instance.nats[each.key].private_ip]
}
