language "perl" {
  detect = ["perl"]
  file   = "main.pl"
  run    = ["$TOOL", "-I.", "$SOURCE"]

  out_of_memory {
    with = "1"
    says = "^Out of memory"
  }
}
