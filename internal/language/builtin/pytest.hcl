language "pytest" {
  detect  = ["pytest", "pytest-3"]
  file    = "test_main.py"
  sources = ["test_*.py", "*_test.py"]
  run     = ["python3", "-m", "pytest", "-p", "no:cacheprovider", "--junit-xml=$REPORT", "$SOURCES"]
}
