target "acme" {
  driver = "acme"
}
