resource "aws_lb" "api" {
  name                       = var.name
  load_balancer_type         = "application"
  internal                   = !var.api.public
  subnets                    = var.api.public ? aws_subnet.public[*].id : aws_subnet.private[*].id
  security_groups            = [aws_security_group.this["balancer"].id]
  drop_invalid_header_fields = true
  preserve_host_header       = true # it names a session and its port
  idle_timeout               = 4000 # the most allowed; a caller is silent while its job waits and runs
  tags                       = local.tags
  depends_on                 = [aws_internet_gateway.this]
}

resource "aws_lb_target_group" "dispatcher" {
  name                          = var.name
  vpc_id                        = aws_vpc.this.id
  protocol                      = "HTTPS"
  port                          = local.dispatcher_port
  deregistration_delay          = var.drain_seconds
  load_balancing_algorithm_type = "least_outstanding_requests"
  tags                          = local.tags

  health_check {
    protocol          = "HTTPS"
    path              = "/readyz"
    interval          = 10
    healthy_threshold = 2
  }
}

resource "aws_lb_listener" "https" {
  load_balancer_arn = aws_lb.api.arn
  protocol          = "HTTPS"
  port              = 443
  ssl_policy        = "ELBSecurityPolicy-TLS13-1-2-2021-06"
  certificate_arn   = var.api.certificate_arn
  tags              = local.tags

  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.dispatcher.arn
  }
}
