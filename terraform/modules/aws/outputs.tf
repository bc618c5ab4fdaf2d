output "load_balancer" {
  description = "Point the API's name at dns_name, and *.<port_domain> too if there is no port_zone, with a CNAME or an alias record."
  value       = { dns_name = aws_lb.api.dns_name, zone_id = aws_lb.api.zone_id }
}

output "nats_urls" {
  description = "For tenants in nats.client_cidrs. The names resolve in VPCs that are associated with private_zone_id."
  value       = module.hosts.nats_urls
}

output "private_zone_id" {
  description = "The Route 53 zone of the NATS servers."
  value       = aws_route53_zone.internal.zone_id
}

output "network" {
  description = "What peering or a transit gateway needs."
  value       = { vpc_id = aws_vpc.this.id, subnet_ids = aws_subnet.private[*].id, route_table_ids = aws_route_table.private[*].id }
}

output "egress_addresses" {
  description = "Where hosts that the policy allows see the fleet's traffic come from."
  value       = aws_eip.nat[*].public_ip
}

output "snapshot_bucket" {
  description = "The S3 bucket that holds snapshots and paused sessions."
  value       = aws_s3_bucket.snapshots.id
}
