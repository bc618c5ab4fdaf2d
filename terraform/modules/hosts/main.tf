# Renders all that a fleet's hosts need. It uses no provider and creates nothing.

terraform {
  required_version = ">= 1.9"
}

locals {
  nats_urls = join(",", [for server in var.nats_servers : "tls://${server.host}:${server.client_port}"])

  extras = { for name, _ in local.hosts : name => lookup(var.extras, name, { packages = [], files = {}, units = [] }) }
  units  = { for name, host in local.hosts : name => concat(host.units, ["sandfleet-${host.kind}.service", "sandfleet-refresh.timer"]) }

  shared_downloads = concat(
    [{ from = var.artifacts.sandfleet, to = "/usr/bin/sandfleet", take = "sandfleet" }],
    [for name, package in var.artifacts.packages : { from = package, to = "/var/lib/sandfleet/packages/${name}.deb", take = "" }],
  )

  script_head = "#!/bin/bash\nset -euo pipefail\n"
  shared_files = merge(
    {
      "/etc/sysusers.d/sandfleet.conf" = file("${path.module}/units/sandfleet.sysusers")
      "/usr/lib/sandfleet/get-secrets" = "${local.script_head}${var.secrets_command}\n"
      "/usr/lib/sandfleet/get-policy"  = "${local.script_head}${coalesce(var.policy_command, "cat /etc/sandfleet/policy.hcl")}\n"
    },
    { for path in ["/etc/sandfleet/policy.hcl"] : path => var.policy if var.policy_command == null },
  )

  files = { for name, host in local.hosts : name => merge(
    local.shared_files,
    { for script in concat(["install", "download", "refresh"], host.scripts) : "/usr/lib/sandfleet/${script}" => file("${path.module}/scripts/${script}") },
    { for unit in concat(["sandfleet-refresh.service"], local.units[name]) : "/etc/systemd/system/${unit}" => file("${path.module}/units/${unit}") },
    {
      "/etc/systemd/system/sandfleet-${host.kind}.service.d/fleet.conf" = templatefile("${path.module}/templates/service.conf.tftpl", {
        logs_in      = host.kind != "nats"
        stop_seconds = host.kind == "nats" ? 60 : var.drain_seconds + (host.kind == "dispatcher" ? 30 : 150)
      })
      "/etc/sandfleet/downloads" = join("", [
        for d in concat(local.shared_downloads, host.downloads) : "${lower(d.from.sha256)} ${d.from.url} ${d.to} ${d.take}\n" if d.from != null
      ])
      "/etc/sandfleet/host.env" = <<-EOT
        ROLE=${host.role}
        SERVICE=sandfleet-${host.kind}.service
        NATS_URLS=${local.nats_urls}
        PARTITIONS=${var.partitions}
        DISK=${host.disk}
        PACKAGES=(${join(" ", ["ca-certificates", "curl", "jq"], host.packages, local.extras[name].packages)})
        UNITS=(${join(" ", local.units[name], local.extras[name].units)})
      EOT
    },
    host.files,
    local.extras[name].files,
  ) }
}
