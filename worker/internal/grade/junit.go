package grade

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"

	"github.com/sandfleet/sandfleet/schema"
)

// MostTests bounds those of one report.
const MostTests = 100_000

// ErrTooManyTests comes with the first MostTests of a report.
var ErrTooManyTests = errors.New("too many tests")

// testCase is one of a JUnit report.
type testCase struct {
	Name    string   `xml:"name,attr"`
	Class   string   `xml:"classname,attr"`
	Seconds string   `xml:"time,attr"`
	Failure *finding `xml:"failure"`
	Error   *finding `xml:"error"`
	Skipped *finding `xml:"skipped"`
}

type finding struct {
	Message string `xml:"message,attr"`
}

// Tests reads a JUnit report, which came out of a sandbox.
func Tests(report []byte) (tests []schema.Test, err error) {
	for decoder := xml.NewDecoder(bytes.NewReader(report)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return tests, nil
		} else if err != nil {
			return nil, err
		}
		if start, ok := token.(xml.StartElement); ok && start.Name.Local == "testcase" {
			if len(tests) == MostTests {
				return tests, ErrTooManyTests
			}
			var found testCase
			if err := decoder.DecodeElement(&found, &start); err != nil {
				return nil, err
			}
			tests = append(tests, found.test())
		}
	}
}

func (c testCase) test() schema.Test {
	test := schema.Test{Name: c.Name, Suite: c.Class, Status: schema.TestPassed}
	if seconds, _ := strconv.ParseFloat(c.Seconds, 64); seconds > 0 && seconds < 1e9 {
		test.WallMS = math.Round(seconds*1e6) / 1e3
	}
	switch {
	case c.Failure != nil:
		test.Status = schema.TestFailed
	case c.Error != nil || c.Name == "": // pytest.exit leaves the running test with no name and no outcome.
		test.Status = schema.TestError
	case c.Skipped != nil:
		test.Status = schema.TestSkipped
	}
	test.Message = fmt.Sprintf("%.2000s", cmp.Or(c.Failure, c.Error, c.Skipped, &finding{}).Message)
	return test
}
