variables {
  nats_servers    = [{ host = "a.test" }, { host = "b.test" }, { host = "c.test" }]
  workers         = { process = { images = ["base", "own"] } }
  policy          = "tenant \"a\" { api_key_sha256 = [\"0000000000000000000000000000000000000000000000000000000000000000\"] }"
  secrets_command = "cat /root/sandfleet.json"
  artifacts = {
    sandfleet = { url = "https://files.test/sandfleet.tar.gz", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }
    nats      = { url = "https://files.test/nats.tar.gz", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }
    images    = { own = { url = "https://files.test/own.tar", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" } }
  }
}

run "dispatchers_publish_the_images" {
  command = plan

  assert {
    condition     = can(regex("^base [0-9a-f]{64}\nown 0{64} https://files.test/own.tar\n$", output.files.dispatcher["/etc/sandfleet/images"]))
    error_message = "base is built, and the operator's image is downloaded."
  }
  assert {
    condition     = can(regex("(?s)PACKAGES=[^\n]* mmdebstrap .*UNITS=\\(sandfleet-images.timer ", output.files.dispatcher["/etc/sandfleet/host.env"]))
    error_message = "A dispatcher's host needs the tools, and the timer."
  }
  assert {
    condition     = !can(regex("mmdebstrap|own\\.tar|--image|publish-images", output.cloud_init["worker-process"]))
    error_message = "A worker must get its images from the catalogue."
  }
}

run "a_revision_changes_only_what_is_built" {
  command = plan
  variables {
    image_revision = "2"
  }

  assert {
    condition = [for i in [0, 1] :
      split("\n", output.files.dispatcher["/etc/sandfleet/images"])[i] == split("\n", run.dispatchers_publish_the_images.files.dispatcher["/etc/sandfleet/images"])[i]
    ] == [false, true]
    error_message = "base must get another setting, and an archive keep its own."
  }
}

run "each_tier_has_its_default_image_and_cache" {
  command = plan
  variables {
    workers = { process = { images = ["host"] }, microvm = { images = ["base", "data"], disk_gb = 300 } }
    artifacts = {
      sandfleet   = { url = "https://files.test/sandfleet.tar.gz", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }
      nats        = { url = "https://files.test/nats.tar.gz", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }
      firecracker = { url = "https://files.test/firecracker.tgz", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }
      kernel      = { url = "https://files.test/kernel.deb", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }
    }
  }

  assert {
    condition     = strcontains(output.files.dispatcher["/etc/sandfleet/dispatcher.env"], " --default-image microvm=base,process=host")
    error_message = "A tier's first image is its default."
  }
  assert {
    condition     = can(regex("(?s)SANDFLEET_KERNEL_DEB=.* --image-cache-mb 122880 ", output.files["worker-microvm"]["/etc/sandfleet/worker.env"]))
    error_message = "A microVM's worker needs its guest kernel, and a cache that suits its disk."
  }
}

run "workers_can_give_sandboxes_disks_and_root" {
  command = plan

  assert {
    condition     = alltrue([for name in ["e2fsprogs", "criu"] : can(regex("PACKAGES=\\(.* ${name}[ )]", output.files["worker-process"]["/etc/sandfleet/host.env"]))])
    error_message = "A worker needs mke2fs for disks, and CRIU for memory."
  }
  assert {
    condition     = can(regex("(?m)^Wants=.*modprobe@loop.service", output.files["worker-process"]["/etc/systemd/system/sandfleet-worker.service"]))
    error_message = "A worker needs loop devices."
  }
  assert {
    condition = !anytrue([for path, text in output.files["worker-process"] :
      can(regex("(?m)^(Private|Protect|Restrict|Device|SystemCall|Capability|NoNewPrivileges|MemoryDeny|LockPersonality)\\w*=", text))
      if strcontains(path, "sandfleet-worker.service")
    ])
    error_message = "The worker's unit must leave it loop devices, namespaces, mounts and what CRIU needs."
  }
}

run "snapshots_stay_in_nats_by_default" {
  command = plan

  assert {
    condition     = !anytrue([for text in values(output.cloud_init) : strcontains(text, "--blob-store") || strcontains(text, "AWS_")])
    error_message = "Without blob_store, no host may be told of a bucket."
  }
}

run "workers_and_dispatchers_share_a_bucket" {
  command = plan
  variables {
    blob_store = "s3://snapshots/fleet?endpoint=https://s3.test:8333&region=us-east-1"
  }

  assert {
    condition = alltrue([for text in [output.files.dispatcher["/etc/sandfleet/dispatcher.env"], output.files["worker-process"]["/etc/sandfleet/worker.env"]] :
      strcontains(text, " --blob-store ${var.blob_store} ") && strcontains(text, "AWS_SHARED_CREDENTIALS_FILE=/run/sandfleet-host/secrets/aws-credentials\n")
    ])
    error_message = "Both need the bucket's URL, and the credentials in their own secret."
  }
}

run "refuses_a_bucket_without_a_region" {
  command = plan
  variables {
    blob_store = "s3://snapshots"
  }
  expect_failures = [var.blob_store]
}

run "refuses_unsafe_settings" {
  command = plan
  variables {
    nats_servers  = [{ host = "a.test" }]
    policy        = "# api_key_sha256 = [\"x\"]\ntenant \"a\" { api_key_sha256 = [] }"
    otlp_endpoint = "https://user:password@collector.test"
    drain_seconds = 0
    blob_store    = "s3://key:password@snapshots?region=us-east-1"
    artifacts = {
      sandfleet = { url = "https://files.test/sandfleet.tar.gz", sha256 = "" }
      nats      = { url = "https://files.test/nats.tar.gz", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }
    }
  }
  expect_failures = [var.nats_servers, var.policy, var.otlp_endpoint, var.drain_seconds, var.blob_store, var.artifacts]
}

run "refuses_shell_in_a_name_and_a_download_without_tls" {
  command = plan
  variables {
    nats_servers = [{ host = "a.test;id" }, { host = "b.test" }, { host = "c.test" }]
    artifacts = {
      sandfleet = { url = "http://files.test/sandfleet.tar.gz", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }
      nats      = { url = "https://files.test/nats.tar.gz", sha256 = "0000000000000000000000000000000000000000000000000000000000000000" }
    }
  }
  expect_failures = [var.nats_servers, var.artifacts]
}

run "refuses_an_unknown_tier" {
  command = plan
  variables {
    workers = { vm = {} }
  }
  expect_failures = [var.workers]
}

run "refuses_an_unknown_image" {
  command = plan
  variables {
    workers = { process = { images = ["other"] } }
  }
  expect_failures = [var.workers]
}

run "refuses_microvm_without_firecracker" {
  command = plan
  variables {
    workers = { microvm = {} }
  }
  expect_failures = [var.workers]
}

run "refuses_container_without_containerd" {
  command = plan
  variables {
    workers = { container = {} }
  }
  expect_failures = [var.workers]
}

run "only_dispatchers_get_the_port_domain" {
  command = plan
  variables {
    port_domain = "https://sandboxes.test:8443"
  }

  assert {
    condition     = [for name, files in output.files : name if strcontains(join("", values(files)), " --port-domain https://sandboxes.test:8443\n")] == ["dispatcher"]
    error_message = "Dispatchers must get the domain as it was given, and no other host be replaced for it."
  }
}

run "a_port_domain_cannot_add_flags" {
  command = plan
  variables {
    port_domain = "sandboxes.test --listen :80"
  }
  expect_failures = [var.port_domain]
}
