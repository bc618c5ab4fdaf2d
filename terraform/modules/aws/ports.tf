# Sessions' ports share the API's listener, and dispatchers tell the two apart by Host.

resource "aws_lb_listener_certificate" "ports" {
  count           = var.port_domain == null ? 0 : 1
  listener_arn    = aws_lb_listener.https.arn
  certificate_arn = var.port_certificate_arn
}

resource "aws_route53_record" "ports" {
  count   = var.port_zone == null ? 0 : 1
  zone_id = var.port_zone.id
  name    = "*.${var.port_domain}"
  type    = "A"

  alias {
    name                   = aws_lb.api.dns_name
    zone_id                = aws_lb.api.zone_id
    evaluate_target_health = false
  }
}
