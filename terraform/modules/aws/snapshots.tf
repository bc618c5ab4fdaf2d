# The bucket of snapshots, paused sessions and images, whose keys are TIER/TENANT/KIND/NAME.
# Dispatchers delete what is no longer needed, so nothing here expires or is versioned.

resource "aws_s3_bucket" "snapshots" {
  bucket_prefix = "${var.name}-snapshots-"
  force_destroy = true # as the queue's disks, which have the records of its sessions
  tags          = local.tags
}

resource "aws_s3_bucket_public_access_block" "snapshots" {
  bucket                  = aws_s3_bucket.snapshots.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_server_side_encryption_configuration" "snapshots" {
  bucket = aws_s3_bucket.snapshots.id
  rule {
    apply_server_side_encryption_by_default {
      sse_algorithm = "AES256"
    }
  }
}

resource "aws_s3_bucket_policy" "snapshots" {
  bucket = aws_s3_bucket.snapshots.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Deny"
      Principal = "*"
      Action    = "s3:*"
      Resource  = [local.bucket, "${local.bucket}/*"]
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
  })
  depends_on = [aws_s3_bucket_public_access_block.snapshots] # S3 refuses both changes at once
}

# The fleet makes no multipart uploads, and collection would not see an unfinished one.
resource "aws_s3_bucket_lifecycle_configuration" "snapshots" {
  bucket = aws_s3_bucket.snapshots.id
  rule {
    id     = "unfinished-uploads"
    status = "Enabled"
    filter {}
    abort_incomplete_multipart_upload {
      days_after_initiation = 1
    }
  }
}

# Without this, each byte of a snapshot would be billed by a NAT gateway.
resource "aws_vpc_endpoint" "s3" {
  vpc_id          = aws_vpc.this.id
  service_name    = "com.amazonaws.${local.region}.s3"
  route_table_ids = aws_route_table.private[*].id
  tags            = local.tags
}

locals {
  bucket = aws_s3_bucket.snapshots.arn

  snapshot_statements = merge(
    # Dispatchers copy between tiers, measure quotas and collect.
    { dispatcher = [
      { Action = ["s3:ListBucket"], Resource = [local.bucket] },
      { Action = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"], Resource = ["${local.bucket}/*"] },
    ] },
    # A worker keeps to its tier, and deletes no chunk.
    { for tier, _ in var.workers : "worker-${tier}" => [
      { Action = ["s3:ListBucket"], Resource = [local.bucket], Condition = { StringLike = { "s3:prefix" = "${tier}/*" } } },
      { Action = ["s3:GetObject"], Resource = ["${local.bucket}/${tier}/*"] },
      { Action = ["s3:PutObject"], Resource = [for kind in ["chunks", "manifests", "writers"] : "${local.bucket}/${tier}/*/${kind}/*"] },
      { Action = ["s3:DeleteObject"], Resource = [for kind in ["manifests", "writers"] : "${local.bucket}/${tier}/*/${kind}/*"] },
    ] },
  )
}
