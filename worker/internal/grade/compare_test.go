package grade

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandfleet/sandfleet/schema"
)

func compare(expected, output string, how schema.Compare, tolerance float64, chunk int) *schema.Difference {
	c := Compare([]byte(expected), how, tolerance)
	for part := range slices.Chunk([]byte(output), chunk) {
		_, _ = c.Write(part)
	}
	return c.End()
}

func TestWhereAnOutputFirstDiffers(t *testing.T) {
	long := strings.Repeat("x", 5000)
	for _, c := range []struct {
		how              schema.Compare
		expected, output string
		want             *schema.Difference
	}{
		{"", "\ufeff1 2\r\n", "\n1\t2", nil},
		{"", "1 2 3", "1\n\n2 4\n", &schema.Difference{Line: 3, Token: 3, Expected: "3", Got: "4"}},
		{"", "1 2", "1", &schema.Difference{Line: 1, Token: 2, Expected: "2"}},
		{"", "", "\nx", &schema.Difference{Line: 2, Token: 1, Got: "x"}},
		{"", "1", "1.0", &schema.Difference{Line: 1, Token: 1, Expected: "1", Got: "1.0"}},
		{"", "a", "\xff", &schema.Difference{Line: 1, Token: 1, Expected: "a", Got: "\uFFFD"}},
		{"", long + "a", long + "b", &schema.Difference{Line: 1, Token: 1, Expected: "…" + long[:119] + "a", Got: "…" + long[:119] + "b"}},
		{"lines", "a\r\n\r\nb\r\n", "a" + strings.Repeat(" ", 9000) + "\n\nb\n\n\n", nil},
		{"lines", "a", "a" + strings.Repeat(" ", 9000) + "b", &schema.Difference{Line: 1, Expected: "a", Got: "a" + strings.Repeat(" ", 119) + "…"}},
		{"lines", "a\n\nb", "a", &schema.Difference{Line: 3, Expected: "b"}},
		{"lines", "a b", "a  b", &schema.Difference{Line: 1, Expected: "a b", Got: "a  b"}},
		{"exact", "a\nb\n", "a\nb", &schema.Difference{Line: 2, Expected: "b\n", Got: "b"}},
		{"exact", "a\n", "a\n\n", &schema.Difference{Line: 2, Got: "\n"}},
	} {
		for _, chunk := range []int{1, 3, 1 << 20} {
			if got := compare(c.expected, c.output, c.how, 0, chunk); (got == nil) != (c.want == nil) || got != nil && *got != *c.want {
				t.Errorf("%.20q against %.20q by %q: got %+v, want %+v", c.output, c.expected, c.how, got, c.want)
			}
		}
	}
}

func TestTolerance(t *testing.T) {
	for _, c := range []struct {
		expected, output string
		right            bool
	}{
		{"1", "1.1", true}, {"1", "1.1001", false}, {"0", "-.1", true}, {"1000", "1.1e3", true}, {"1000", "1101", false},
		{"nan", "nan", true}, {"1", "nan", false}, {"1", "inf", false}, {"1", "1e999", false}, {"16", "0x10", false},
		{"1", "1_0", false}, {"yes", "YES", false}, {"1", "1." + strings.Repeat("0", 1000), true}, {"1", "", false},
	} {
		if got := compare(c.expected, c.output, "", 0.1, 2); (got == nil) != c.right {
			t.Errorf("%.20q against %q: got %+v", c.output, c.expected, got)
		}
	}
}

func TestStreamingAgreesWithWholeTexts(t *testing.T) {
	whole := map[schema.Compare]func(string) []string{
		schema.CompareTokens: strings.Fields,
		schema.CompareExact:  func(text string) []string { return []string{text} },
		schema.CompareLines: func(text string) []string {
			lines := strings.Split(strings.TrimRight(text, space), "\n")
			for i := range lines {
				lines[i] = strings.TrimRight(lines[i], space)
			}
			return lines
		},
	}
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.StringOfN(rapid.RuneFrom([]rune("aa \n\n\r")), 0, 6, -1)
		for range 50 {
			expected, output, chunk := texts.Draw(t, "expected"), texts.Draw(t, "output"), rapid.IntRange(1, 7).Draw(t, "chunk")
			for how, split := range whole {
				if got := compare(expected, output, how, 0, chunk); (got == nil) != slices.Equal(split(expected), split(output)) {
					t.Fatalf("%q against %q by %s: got %+v", output, expected, how, got)
				}
			}
		}
	})
}

func TestAFloodIsNotKept(t *testing.T) {
	c, flood := Compare([]byte("1"), "", 0), make([]byte, 1<<20)
	for range 64 {
		_, _ = c.Write(flood)
	}
	if cap(c.got) > 2*slack || c.End() == nil {
		t.Errorf("it holds %d bytes", cap(c.got))
	}
}
