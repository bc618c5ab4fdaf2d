# The images that dispatchers' hosts publish to the catalogue.

locals {
  # The strongest first.
  tiers       = [for tier in ["microvm", "container", "process"] : tier if contains(keys(var.workers), tier)]
  image_names = setsubtract(flatten([for worker in var.workers : worker.images]), ["host"])

  builds_images = length(setsubtract(local.image_names, keys(var.artifacts.images))) > 0

  # A line has an image's name, its setting, and an archive's URL. The catalogue's image is
  # replaced when the setting changes: for an archive its SHA-256, and else what builds it.
  build_setting = sha256(join(" ", [lower(var.artifacts.sandfleet.sha256), var.image_revision]))
  image_lines = join("", [for name in local.image_names :
    try("${name} ${lower(var.artifacts.images[name].sha256)} ${var.artifacts.images[name].url}\n", "${name} ${local.build_setting}\n")
  ])

  own_address = var.bind_address == "0.0.0.0" ? "127.0.0.1" : var.bind_address
}
