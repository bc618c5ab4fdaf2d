# These tables are every connection that is allowed. None leads to a worker.

locals {
  links = {
    "balancer-dispatcher" = { from = "balancer", to = "dispatcher", port = local.dispatcher_port }
    "dispatcher-nats"     = { from = "dispatcher", to = "nats", port = 4222 }
    "worker-nats"         = { from = "worker", to = "nats", port = 4222 }
    "nats-nats"           = { from = "nats", to = "nats", port = 6222 }
  }

  inbound = merge(
    { for cidr in toset(var.api.allowed_cidrs) : "balancer-${cidr}" => { to = "balancer", cidr = cidr, port = 443 } },
    { for cidr in toset(var.nats.client_cidrs) : "nats-${cidr}" => { to = "nats", cidr = cidr, port = 4222 } },
  )

  # Every host fetches Debian's packages on 80, and artifacts and secrets on 443.
  otlp_ports = try([tonumber(regex("^https?://[^/:]+:([0-9]+)", var.otlp_endpoint)[0])], [])
  outbound_ports = {
    nats       = toset([80, 443])
    dispatcher = setunion([80, 443], local.otlp_ports)
    worker     = setunion([80, 443], local.otlp_ports, var.worker_egress_ports)
  }
  outbound = merge([for kind, ports in local.outbound_ports : { for port in ports : "${kind}-${port}" => { from = kind, port = port } }]...)
}

resource "aws_security_group" "this" {
  for_each    = toset(["balancer", "dispatcher", "nats", "worker"])
  name_prefix = "${var.name}-${each.key}-"
  description = "Sandfleet ${each.key}"
  vpc_id      = aws_vpc.this.id
  tags        = local.tags
}

resource "aws_vpc_security_group_ingress_rule" "link" {
  for_each                     = local.links
  security_group_id            = aws_security_group.this[each.value.to].id
  referenced_security_group_id = aws_security_group.this[each.value.from].id
  ip_protocol                  = "tcp"
  from_port                    = each.value.port
  to_port                      = each.value.port
}

resource "aws_vpc_security_group_egress_rule" "link" {
  for_each                     = local.links
  security_group_id            = aws_security_group.this[each.value.from].id
  referenced_security_group_id = aws_security_group.this[each.value.to].id
  ip_protocol                  = "tcp"
  from_port                    = each.value.port
  to_port                      = each.value.port
}

resource "aws_vpc_security_group_ingress_rule" "caller" {
  for_each          = local.inbound
  security_group_id = aws_security_group.this[each.value.to].id
  cidr_ipv4         = each.value.cidr
  ip_protocol       = "tcp"
  from_port         = each.value.port
  to_port           = each.value.port
}

resource "aws_vpc_security_group_egress_rule" "internet" {
  for_each          = local.outbound
  security_group_id = aws_security_group.this[each.value.from].id
  cidr_ipv4         = "0.0.0.0/0"
  ip_protocol       = "tcp"
  from_port         = each.value.port
  to_port           = each.value.port
}
