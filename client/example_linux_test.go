package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/sandfleet/sandfleet/client"
	"github.com/sandfleet/sandfleet/schema"
)

func Example() {
	fleet, err := client.New("") // $SANDFLEET_URL
	if err != nil {
		log.Fatal(err)
	}
	defer fleet.Close()

	result, err := fleet.Run(context.Background(), schema.Request{Code: "print(6 * 7)"})
	fmt.Print(result.Status, " ", err, " ", result.Stdout)

	_, err = fleet.Run(context.Background(), schema.Request{Code: "puts 42", Language: "tcl"})
	if refusal, ok := errors.AsType[*schema.Error](err); ok {
		fmt.Println(refusal.Code, refusal.Field)
	}
	// Output:
	// ok <nil> 42
	// invalid_request language
}

func ExampleClient_Run_cases() {
	fleet := must(client.New(""))
	defer fleet.Close()

	result := must(fleet.Run(context.Background(), schema.Request{
		Code:  "print(6 // int(input()))",
		Cases: []schema.Case{{Stdin: "2"}, {Stdin: "0"}},
	}))
	for _, c := range result.Cases {
		fmt.Printf("%s %q\n", c.Status, c.Stdout)
	}
	// Output:
	// ok "3\n"
	// error ""
}

func ExampleClient_RunBatch() {
	fleet := must(client.New(""))
	defer fleet.Close()

	batch := schema.Batch{Executions: []schema.Request{{Code: "print(1)"}, {Code: "puts 2", Language: "tcl"}}}
	for _, result := range must(fleet.RunBatch(context.Background(), batch)) {
		if result.Error != nil {
			fmt.Println(result.Error.Code, result.Error.Field)
		} else {
			fmt.Print(result.Stdout)
		}
	}
	// Output:
	// 1
	// invalid_request executions[1].language
}

func ExampleClient_Stream() {
	fleet := must(client.New(""))
	defer fleet.Close()

	req := schema.Request{Language: schema.Bash, Code: "echo one; sleep 0.1; echo two"}
	result := must(fleet.Stream(context.Background(), req, func(e schema.Event) { fmt.Print(e.Text) }))
	fmt.Println(result.Status)
	// Output:
	// one
	// two
	// ok
}

func ExampleSession() {
	ctx, fleet := context.Background(), must(client.New(""))
	defer fleet.Close()

	session := must(fleet.CreateSession(ctx, schema.SessionRequest{}))
	must(session.Upload(ctx, "n.txt", strings.NewReader("41")))
	must(session.Run(ctx, schema.Request{Code: "n = int(open('n.txt').read())"}))
	cell := must(session.Run(ctx, schema.Request{Code: "n + 1"}))
	fmt.Println(cell.Outputs[0].Text("text/plain"), session.Delete(ctx))
	// Output: 42 <nil>
}
