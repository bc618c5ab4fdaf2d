# Every setting of the first release. Later releases must read this file as it is.
version = 1

tenant "acme" {
  api_key_sha256 = ["2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b"]
  default_tier   = "microvm"
  minimum_tier   = "container"
  images         = ["data", "base"]
  max_running    = 32
  max_queued     = 10000
  networks       = ["github"]
  max_limits {
    timeout_ms   = 60000
    cpu_ms       = 20000
    cpus         = 1.5
    memory_mb    = 2048
    processes    = 64
    disk_mb      = 1024
    output_bytes = 4096
  }
}

network "github" {
  allow           = ["API.github.com.:443", "*.githubusercontent.com:443", "[fd00::1]:8080"]
  max_bytes       = 1000000
  max_connections = 8
  ca_file         = "roots.pem"
  credential "api.github.com:443" {
    header     = "authorization"
    from_file  = "/run/secrets/github"
    plain_http = false
  }
}
