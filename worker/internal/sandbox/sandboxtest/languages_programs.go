package sandboxtest

import "github.com/sandfleet/sandfleet/schema"

// samples are one language's programs. Each is the frame, with its own text in place of BODY.
type samples struct {
	compiles bool
	frame    string
	// add prints the sum of two numbers on stdin, and hoard keeps 400 MiB.
	add, crash, spin, hoard string
}

var nodeSamples = samples{
	frame: "// A program.\nBODY\n",
	add:   `console.log(require("fs").readFileSync(0, "utf8").trim().split(" ").map(Number).reduce((a, b) => a + b));`,
	crash: "null.x;", spin: "for (;;) {}",
	hoard: "const all = []; for (let i = 0; i < 400; i++) all.push(new Array(1 << 17).fill(i + 0.5));",
}

func compiled(s samples) samples {
	s.compiles = true
	return s
}

const goHoard = `var all [][]byte; for i := 0; i < 400; i++ { all = append(all, bytes.Repeat([]byte{1}, 1<<20)) }; fmt.Println(len(all))`

var programs = map[schema.Language]samples{
	schema.C: {
		compiles: true, frame: "#include <math.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\nint main(void) {\nBODY\n}\n",
		add:   `double a, b; scanf("%lf %lf", &a, &b); printf("%g\n", cbrt(pow(a + b, 3)));`,
		crash: "*(volatile int *)0 = 1;", spin: "for (volatile int i = 0;; i++);",
		hoard: "for (int i = 0; i < 400; i++) { char *volatile p = malloc(1 << 20); memset(p, 1, 1 << 20); }",
	},
	schema.CPP: {
		compiles: true, frame: "#include <bits/stdc++.h>\nusing namespace std;\nint main() {\nBODY\n}\n",
		add:   "int a, b; cin >> a >> b; cout << a + b << endl;",
		crash: "vector<int>().at(1);", spin: "for (atomic<int> i;; i++);",
		hoard: "vector<char> all(400 << 20, 1); cout << (int)all[rand() % all.size()];",
	},
	schema.Java: {
		compiles: true, frame: "import java.util.*;\npublic class Solution {\npublic static void main(String[] args) {\nBODY\n}\n}\n",
		add:   "Scanner in = new Scanner(System.in); System.out.println(in.nextInt() + in.nextInt());",
		crash: "assert args.length > 0;", spin: "while (args.length == 0) {}",
		hoard: "List<byte[]> all = new ArrayList<>(); for (int i = 0; i < 400; i++) all.add(new byte[1 << 20]);",
	},
	schema.Go: {
		compiles: true, frame: "package main\nimport (\"bytes\"; \"fmt\")\nvar _, _ = bytes.Repeat, fmt.Scan\nfunc main() {\nBODY\n}\n",
		add:   "var a, b int; fmt.Scan(&a, &b); fmt.Println(a + b)",
		crash: "var m map[int]int; m[0] = 1", spin: "for {}", hoard: goHoard,
	},
	schema.GoTest: {
		compiles: true, frame: "package sum\nimport (\"bytes\"; \"fmt\"; \"testing\")\nvar _, _ = bytes.Repeat, fmt.Scan\nfunc TestIt(t *testing.T) {\nBODY\n}\n",
		add: "if 20+22 != 42 { t.Fail() }", crash: "t.Fail()", spin: "for {}", hoard: goHoard,
	},
	schema.Rust: {
		compiles: true, frame: "fn main() {\nBODY\n}\n",
		add:   `println!("{}", std::io::read_to_string(std::io::stdin()).unwrap().split_whitespace().map(|w| w.parse::<i32>().unwrap()).sum::<i32>());`,
		crash: `println!("{}", i32::MAX + std::env::args().count() as i32);`, spin: "loop {}",
		hoard: `let all = vec![1u8; 400 << 20]; println!("{}", all[std::process::id() as usize]);`,
	},
	schema.JavaScript: nodeSamples,
	schema.TypeScript: compiled(nodeSamples),
	schema.Ruby: {
		frame: "# A program.\nBODY\n", add: "puts gets.split.sum(&:to_i)",
		crash: "raise 'no'", spin: "loop {}", hoard: "all = Array.new(400) { 'x' * (1 << 20) }",
	},
	schema.PHP: {
		frame: "<?php\nBODY\n", add: `echo array_sum(explode(" ", trim(fgets(STDIN)))), "\n";`,
		crash: "assert(false);", spin: "while (true);", hoard: `for ($i = 0; $i < 400; $i++) $all[] = str_repeat(chr($i), 1 << 20);`,
	},
	schema.Perl: {
		frame: "use strict;\nBODY\n", add: `my ($x, $y) = split " ", <STDIN>; print $x + $y, "\n";`,
		crash: "die;", spin: "1 while 1;", hoard: `my @all = map { $_ x (1 << 19) } 100 .. 400;`,
	},
	schema.Lua: {
		frame: "-- A program.\nBODY\n", add: `print(io.read("*n") + io.read("*n"))`,
		crash: "error('no')", spin: "while true do end", hoard: "local all = {} for i = 1, 400 do all[i] = string.rep('x', 2^20) .. i end",
	},
	schema.R: {
		frame: "x <- 1\nBODY\n", add: `cat(sum(scan(file("stdin"), quiet = TRUE)), "\n")`,
		crash: "stop('no')", spin: "repeat {}", hoard: "all <- lapply(1:400, function(i) rep(i + 0.5, 2^17))",
	},
	schema.Pytest: {
		frame: "def test_it():\n    BODY\n", add: "assert 20 + 22 == 42",
		crash: "assert 1 == 2", spin: "while True: pass", hoard: "all = b'x' * (400 << 20)",
	},
}
