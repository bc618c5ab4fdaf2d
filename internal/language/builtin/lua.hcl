language "lua" {
  detect = ["lua5.4", "lua", "lua5.3", "luajit"]
  file   = "main.lua"
  run    = ["$TOOL", "$SOURCE"]

  out_of_memory {
    with = "1"
    says = ": not enough memory$"
  }
}
