// Package test runs what the Terraform modules render. Its tests have the build
// tag "deploy"; `make test-terraform` installs their tools and runs them.
package test
