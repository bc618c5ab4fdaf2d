language "bash" {
  detect = ["bash"]
  file   = "main.sh"
}
