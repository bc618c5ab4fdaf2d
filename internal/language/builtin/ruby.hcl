language "ruby" {
  detect = ["ruby"]
  locate = "\"$TOOL\" -e 'puts RbConfig.ruby, RbConfig::CONFIG[\"prefix\"]'"
  file   = "main.rb"
  env    = { RUBY_THREAD_VM_STACK_SIZE = "$${STACK_MB}000000" }
  run    = ["$TOOL", "$SOURCE"]

  out_of_memory {
    with = "1"
    says = "failed to allocate memory \\(NoMemoryError\\)$"
  }
}
