language "python" {
  detect = ["python3", "python"]
  file   = "main.py"
}
