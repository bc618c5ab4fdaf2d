language "php" {
  detect = ["php"]
  file   = "main.php"
  run    = ["$TOOL", "-d", "memory_limit=-1", "-d", "zend.assertions=1", "-d", "display_errors=stderr", "-d", "log_errors=0", "$SOURCE"]

  out_of_memory {
    with = "255"
    says = "Fatal error: +Out of memory"
  }
}
