# Each host has its own role, so a worker of one tier cannot read another's secret or snapshots.

locals {
  artifact_urls = flatten([for a in var.artifacts : try([a.url], [for inner in a : inner.url], [])])
  s3_objects    = [for url in local.artifact_urls : "arn:${data.aws_partition.this.partition}:s3:::${trimprefix(url, "s3://")}" if startswith(url, "s3://")]

  statements = { for name, host in local.hosts : name => concat(
    [{
      Action = ["secretsmanager:GetSecretValue"]
      # Secrets Manager ends an ARN with six random characters.
      Resource = [format(local.arn, "secretsmanager", "secret:${var.name}/${host.role}-??????"), aws_secretsmanager_secret.policy.arn]
    }],
    [for _ in [1] : { Action = ["s3:GetObject"], Resource = local.s3_objects } if length(local.s3_objects) > 0],
    [for _ in [1] : {
      Action   = ["autoscaling:CompleteLifecycleAction"]
      Resource = [format(local.arn, "autoscaling", "autoScalingGroup:*:autoScalingGroupName/${var.name}-${name}")]
    } if host.kind != "nats"],
    [for _ in [1] : {
      Action    = ["cloudwatch:PutMetricData"]
      Resource  = ["*"] # metrics have no ARN
      Condition = { StringEquals = { "cloudwatch:namespace" = "Sandfleet" } }
    } if host.kind == "dispatcher"],
    try(local.snapshot_statements[name], []),
  ) }
}

resource "aws_iam_role" "host" {
  for_each    = local.hosts
  name_prefix = substr("${var.name}-${each.key}-", 0, 38)
  tags        = local.tags
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "host" {
  for_each = local.hosts
  name     = "sandfleet"
  role     = aws_iam_role.host[each.key].id
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [for statement in local.statements[each.key] : merge(statement, { Effect = "Allow" })]
  })
}

resource "aws_iam_role_policy_attachment" "extra" {
  for_each   = { for pair in setproduct(keys(local.hosts), range(length(var.extra_policy_arns))) : join("-", pair) => pair }
  role       = aws_iam_role.host[each.value[0]].name
  policy_arn = var.extra_policy_arns[each.value[1]]
}

resource "aws_iam_instance_profile" "host" {
  for_each    = local.hosts
  name_prefix = "${var.name}-${each.key}-"
  role        = aws_iam_role.host[each.key].name
  tags        = local.tags
}
