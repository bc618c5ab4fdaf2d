resource "aws_autoscaling_group" "this" {
  for_each            = local.groups
  name                = "${var.name}-${each.key}"
  min_size            = each.value.min
  max_size            = each.value.max
  vpc_zone_identifier = aws_subnet.private[*].id
  target_group_arns   = each.value.kind == "dispatcher" ? [aws_lb_target_group.dispatcher.arn] : []

  # Readiness follows NATS, and an outage there must not get dispatchers replaced.
  health_check_type         = "EC2"
  default_instance_warmup   = 120
  wait_for_capacity_timeout = "0"

  launch_template {
    id      = aws_launch_template.host[each.key].id
    version = aws_launch_template.host[each.key].latest_version
  }

  # files/lifecycle answers both hooks. Metal is slow to boot.
  initial_lifecycle_hook {
    name                 = "launch"
    lifecycle_transition = "autoscaling:EC2_INSTANCE_LAUNCHING"
    heartbeat_timeout    = 2700
    default_result       = "ABANDON"
  }

  # A hook given here cannot change later, so it allows the longest drain_seconds, and two minutes to save sessions.
  initial_lifecycle_hook {
    name                 = "drain"
    lifecycle_transition = "autoscaling:EC2_INSTANCE_TERMINATING"
    heartbeat_timeout    = 3720
    default_result       = "CONTINUE"
  }

  instance_refresh {
    strategy = "Rolling"
    preferences {
      min_healthy_percentage = 100
      max_healthy_percentage = 150
    }
  }
}

resource "aws_autoscaling_policy" "load" {
  for_each               = var.workers
  name                   = "load"
  autoscaling_group_name = aws_autoscaling_group.this["worker-${each.key}"].name
  policy_type            = "TargetTrackingScaling"

  target_tracking_configuration {
    target_value = each.value.target_load

    # files/report-load sends this from every dispatcher.
    customized_metric_specification {
      namespace   = "Sandfleet"
      metric_name = "Load"
      statistic   = "Average"
      unit        = "Percent"

      dynamic "metric_dimension" {
        for_each = { Fleet = var.name, Tier = each.key }
        content {
          name  = metric_dimension.key
          value = metric_dimension.value
        }
      }
    }
  }
}
