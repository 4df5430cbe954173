// Command protogen writes the editor protocol's TypeScript types from its Go ones.
//
// It reads syntax only, so it runs in milliseconds and compiles nothing.
package main

//go:generate go run .

import (
	"log"
	"os"
)

// Both are relative to this folder, where go generate and go test run.
const (
	moduleRoot = "../../.."
	output     = "../src/protocol/generated.ts"
)

func main() {
	text, err := generate(moduleRoot)
	if err == nil {
		err = os.WriteFile(output, []byte(text), 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}
