output "files" {
  description = "For each host, its files by path. Without cloud-init, copy them there and run /usr/lib/sandfleet/install."
  value       = local.files
}

output "cloud_init" {
  description = "User data for each host: nats-1 to nats-3, dispatcher and worker-<tier>. Any number of machines can share one of the last two."
  value = { for name, files in local.files : name => join("\n", ["#cloud-config", yamlencode({
    write_files = [for path, content in files : {
      path        = path
      content     = content
      permissions = startswith(path, "/usr/lib/sandfleet/") ? "0755" : "0644"
    }]
    # cloud-init runs this once, and nothing replaces a NATS host on which it fails.
    runcmd = [["sh", "-c", "until /usr/lib/sandfleet/install; do sleep 30; done"]]
  })]) }
}

output "nats_urls" {
  description = "The NATS servers, as clients name them."
  value       = local.nats_urls
}
