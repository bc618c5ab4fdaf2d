language "r" {
  detect = ["Rscript"]
  file   = "main.R"
  run    = ["$TOOL", "$SOURCE"]

  out_of_memory {
    with = "1"
    says = "^Error.*cannot allocate (vector|memory block) of size"
  }
}
