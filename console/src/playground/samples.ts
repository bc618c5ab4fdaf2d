/** A first program in each language. */
const samples = new Map(
  Object.entries({
    python: `import importlib.util, math, time

# Output arrives as it is printed.
for step in range(1, 4):
    print(f"Step {step} of 3")
    time.sleep(0.3)

x = [i / 20 for i in range(200)]
dune = [math.sin(v) + math.sin(2.3 * v) / 3 for v in x]

if importlib.util.find_spec("matplotlib"):
    import matplotlib.pyplot as plt

    plt.figure(figsize=(6, 2.6), layout="tight")
    plt.fill_between(x, dune, -1.6, color="#f0b95c")
    plt.title("Dunes")
    plt.show()
else:
    for height in dune[::10]:
        print("#" * round(20 + 12 * height))
`,
    bash: `echo "Hello from $(whoami), in a sandbox of my own."\nuname -sr\nls -la\n`,
    javascript: `const squares = [1, 2, 3, 4].map((n) => n * n);\nconsole.log("Squares:", squares);\n`,
    typescript: `const square = (n: number): number => n * n;\nconsole.log("Squares:", [1, 2, 3, 4].map(square));\n`,
    c: `#include <stdio.h>\n\nint main(void) {\n    printf("%d\\n", 6 * 7);\n}\n`,
    cpp: `#include <iostream>\n\nint main() {\n    std::cout << 6 * 7 << "\\n";\n}\n`,
    java: `public class Main {\n    public static void main(String[] args) {\n        System.out.println(6 * 7);\n    }\n}\n`,
    go: `package main\n\nimport "fmt"\n\nfunc main() {\n\tfmt.Println(6 * 7)\n}\n`,
    go_test: `package main\n\nimport "testing"\n\nfunc TestProduct(t *testing.T) {\n\tif 6*7 != 42 {\n\t\tt.Fail()\n\t}\n}\n`,
    rust: `fn main() {\n    println!("{}", 6 * 7);\n}\n`,
    ruby: `puts (1..4).map { |n| n * n }.inspect\n`,
    php: `<?php\necho 6 * 7, "\\n";\n`,
    perl: `print 6 * 7, "\\n";\n`,
    lua: `print(6 * 7)\n`,
    r: `print(summary(c(2, 3, 5, 7, 11)))\n`,
    pytest: `def test_product():\n    assert 6 * 7 == 42\n\n\ndef test_sum():\n    assert 6 + 7 == 13\n`,
  }),
);

export const sampleOf = (language: string): string => samples.get(language) ?? "";
