# What sets each kind of host apart. main.tf adds what they share.

locals {
  secrets = "/run/sandfleet-host/secrets"

  shared_flags = concat([
    "--config /run/sandfleet-host/policy.hcl",
    "--nats-ca ${local.secrets}/ca.pem",
    "--drain-timeout ${var.drain_seconds}s",
    "--log-json",
  ], var.blob_store == null ? [] : ["--blob-store ${var.blob_store}"])
  shared_env = concat(
    var.otlp_endpoint == null ? [] : ["OTEL_EXPORTER_OTLP_ENDPOINT=${var.otlp_endpoint}"],
    var.blob_store == null ? [] : ["AWS_SHARED_CREDENTIALS_FILE=${local.secrets}/aws-credentials"],
  )

  # A download names an artifact, the file to make, and what to take if it is an archive.
  tier_downloads = {
    process = []
    container = [
      { from = var.artifacts.containerd, to = "/usr/bin/containerd", take = "containerd" },
      { from = var.artifacts.containerd, to = "/usr/bin/containerd-shim-runc-v2", take = "containerd-shim-runc-v2" },
      { from = var.artifacts.runc, to = "/usr/bin/runc", take = "" },
    ]
    microvm = [
      { from = var.artifacts.firecracker, to = "/usr/bin/firecracker", take = "firecracker-v*" },
      { from = var.artifacts.firecracker, to = "/usr/bin/jailer", take = "jailer-v*" },
      { from = var.artifacts.kernel, to = local.kernel_file, take = "" },
    ]
  }
  kernel_file = "/var/lib/sandfleet/kernel.deb"

  # Every worker makes its sandboxes' disks with mke2fs. Where there is no VMM, CRIU keeps their memory.
  # A microVM's worker may fetch its guest kernel from Debian.
  worker_packages = ["e2fsprogs"]
  tier_packages = {
    process   = ["python3", "criu"]
    container = ["criu"]
    microvm   = ["debian-archive-keyring"]
  }

  nats_hosts = { for i, server in var.nats_servers : "nats-${i + 1}" => {
    role      = "nats"
    kind      = "nats"
    disk      = server.disk
    packages  = ["e2fsprogs"]
    units     = []
    scripts   = []
    downloads = [{ from = var.artifacts.nats, to = "/usr/bin/nats-server", take = "nats-server" }]
    files = {
      "/etc/sandfleet/nats.conf" = templatefile("${path.module}/templates/nats.conf.tftpl", {
        name         = "nats-${i + 1}"
        server       = server
        bind_address = var.bind_address
        store_gb     = var.store_gb
        routes       = [for peer in var.nats_servers : "nats://${peer.host}:${peer.cluster_port}"]
      })
    }
  } }

  dispatcher_host = {
    role      = "dispatcher"
    kind      = "dispatcher"
    disk      = ""
    packages  = local.builds_images ? ["mmdebstrap", "debian-archive-keyring"] : []
    units     = ["sandfleet-images.timer"]
    scripts   = ["publish-images"]
    downloads = []
    files = {
      "/etc/sandfleet/dispatcher.env" = join("\n", concat(local.shared_env, [
        format("SANDFLEET_FLAGS=%s\n", join(" ", local.shared_flags, [
          "--listen ${var.bind_address}:${var.dispatcher_port}",
          "--tls-cert ${local.secrets}/cert.pem --tls-key ${local.secrets}/key.pem",
          "--replicas 3 --partitions ${var.partitions} --max-store-mb ${var.store_gb * 1024}",
          # The strongest tier is the default even before one of its workers has started.
          "--default-tier ${local.tiers[0]}",
          "--default-image ${join(",", [for tier in local.tiers : "${tier}=${var.workers[tier].images[0]}"])}",
        ], var.port_domain == null ? [] : ["--port-domain ${var.port_domain}"]))
      ]))
      "/etc/sandfleet/images"                        = local.image_lines
      "/etc/sandfleet/images.env"                    = <<-EOT
        export SANDFLEET_URL=https://${local.own_address}:${var.dispatcher_port}
        TIERS=(${join(" ", local.tiers)})
      EOT
      "/etc/systemd/system/sandfleet-images.service" = file("${path.module}/units/sandfleet-images.service")
    }
  }

  worker_hosts = { for tier, worker in var.workers : "worker-${tier}" => {
    role      = "worker-${tier}"
    kind      = "worker"
    disk      = ""
    packages  = concat(local.worker_packages, local.tier_packages[tier])
    units     = ["sandfleet-harden.service"]
    scripts   = ["harden"]
    downloads = local.tier_downloads[tier]
    files = {
      "/etc/sandfleet/worker.env" = join("\n", concat(
        local.shared_env,
        tier == "microvm" && var.artifacts.kernel != null ? ["SANDFLEET_KERNEL_DEB=${local.kernel_file}"] : [],
        [format("SANDFLEET_FLAGS=%s\n", join(" ",
          local.shared_flags,
          ["--tiers ${tier}"],
          worker.disk_gb == null ? [] : ["--image-cache-mb ${floor(worker.disk_gb * 1024 * 0.4)}"],
          tier == "microvm" ? ["--vmm firecracker"] : [],
          worker.slots == null ? [] : ["--slots ${worker.slots}"],
        ))],
      ))
    }
  } }

  hosts = merge(local.nats_hosts, { dispatcher = local.dispatcher_host }, local.worker_hosts)
}
