import base64
import sys
import time

import e2b
import pytest
from conftest import dev
from e2b_code_interpreter import Sandbox


def test_results_logs_and_callbacks(sandbox):
    out, err, results = [], [], []
    code = "import sys\nprint('é\\x85\\u2028😀')\nprint('warn', file=sys.stderr)\ndisplay('shown')\n6 * 7"
    execution = sandbox.run_code(code, on_stdout=out.append, on_stderr=err.append, on_result=results.append)
    assert execution.error is None
    assert "".join(execution.logs.stdout) == "".join(message.line for message in out) == "é\x85\u2028😀\n"
    assert "".join(message.line for message in err) == "warn\n"
    assert [(result.text, result.is_main_result) for result in results] == [("shown", False), ("42", True)]
    assert sandbox.run_code("").results == []


def test_output_arrives_while_the_cell_runs(sandbox):
    code = "import os, time\nprint('waiting')\nwhile not os.path.exists('go'): time.sleep(0.01)\n'done'"
    assert sandbox.run_code(code, on_stdout=lambda _: sandbox.files.write("go", "")).text == "done"


def test_a_slow_reader_gets_all_output(sandbox):
    pauses = [1]
    code = "for i in range(50000): print(i)\n'end'"
    execution = sandbox.run_code(code, on_stdout=lambda _: pauses and time.sleep(pauses.pop()))
    assert "".join(execution.logs.stdout) == "".join(f"{i}\n" for i in range(50000))
    assert execution.text == "end"


def test_tables_and_plots(sandbox):
    sandbox.files.write("sales.csv", "month,amount\n1,2.5\n2,\n")
    table = sandbox.run_code("import pandas as pd\ndf = pd.read_csv('sales.csv')\ndf").results[0]
    assert list(table.data.items()) == [("month", [1, 2]), ("amount", [2.5, None])]
    assert "<table" in table.html
    plot = sandbox.run_code("import matplotlib.pyplot as plt\ndf.plot()\nplt.show()").results[0]
    assert base64.b64decode(plot.png).startswith(b"\x89PNG")
    assert [(line.label, line.points) for line in plot.chart.elements][0] == ("month", [(0, 1), (1, 2)])


def test_json_counts_and_whole_prints(sandbox):
    execution = sandbox.run_code("print('a', 1)\n{'k': [1, None]}")
    assert (execution.logs.stdout, execution.results[0].json) == (["a 1\n"], {"k": [1, None]})
    assert (execution.execution_count, sandbox.run_code("1 / 0").execution_count) == (1, 2)


def test_plotly_shows_a_figure(tmp_path, point_e2b):
    pytest.importorskip("plotly")
    with dev(tmp_path, "--python", sys.executable) as fleet:
        point_e2b(fleet)
        with Sandbox.create() as sandbox:
            code = "import plotly.graph_objects as go\nfigure = go.Figure(go.Bar(y=[2, 3]))\nfigure.show()"
            (shown,) = sandbox.run_code(code).results
    assert shown.extra["application/vnd.plotly.v1+json"]["data"] == [{"type": "bar", "y": [2, 3]}]
    assert "Plotly.newPlot" in shown.html


def test_errors(sandbox):
    seen = []
    execution = sandbox.run_code("import sys\nprint('before', file=sys.stderr)\n1 / 0", on_error=seen.append)
    assert seen == [execution.error]
    assert (execution.error.name, execution.error.value) == ("ZeroDivisionError", "division by zero")
    assert "1 / 0" in execution.error.traceback
    assert "".join(execution.logs.stderr) == "before\n"
    assert sandbox.run_code("def").error.name == "SyntaxError"
    assert "status 3" in sandbox.run_code("exit 3", language="bash").error.value
    assert "variables were lost" in sandbox.run_code("import os; os._exit(1)").error.value
    assert "variables were lost" in "".join(sandbox.run_code("import os; os._exit(0)").logs.stderr)


def test_a_timeout_interrupts_the_cell_and_keeps_its_state(sandbox):
    sandbox.run_code("import time\nx = 1")
    with pytest.raises(e2b.TimeoutException):
        sandbox.run_code("time.sleep(100)\nx = 2", timeout=1)
    assert sandbox.run_code("x", timeout=60).text == "1"


def test_a_sandbox_killed_under_a_cell_is_an_error(sandbox):
    with pytest.raises(e2b.TimeoutException, match="was killed"):
        sandbox.run_code("import time\nprint('up')\ntime.sleep(100)", on_stdout=lambda _: sandbox.kill())


def test_environment_and_languages(sandbox):
    code = "import os\nos.environ['FROM_SANDBOX'] + os.environ.get('FROM_CELL', '-')"
    assert sandbox.run_code(code, envs={"FROM_CELL": "c"}).text == "sc"
    assert sandbox.run_code(code).text == "s-"
    assert "".join(sandbox.run_code("echo $FROM_SANDBOX", language="bash").logs.stdout) == "s\n"


def test_the_end_of_a_flood_is_kept_and_the_loss_is_named(sandbox):
    logs = sandbox.run_code("print('x' * 3_000_000, 'end')").logs
    assert "".join(logs.stdout).endswith("x end\n")
    assert f" {3_000_005 - len(''.join(logs.stdout))} bytes" in "".join(logs.stderr)


def test_contexts(sandbox):
    sandbox.files.make_dir("sub")
    context = sandbox.create_code_context(cwd="/home/user/sub")
    sandbox.run_code("x = 'default'")
    assert sandbox.run_code("x", context=context).error.name == "NameError"
    assert sandbox.run_code("import os\ny = os.getcwd()\ny", context=context).text == "/home/user/sub"
    assert context in sandbox.list_code_contexts()

    sandbox.restart_code_context(context)
    assert sandbox.run_code("y", context=context).error.name == "NameError"
    assert sandbox.run_code("x").text == "default"

    sandbox.restart_code_context(sandbox.list_code_contexts()[0])
    assert sandbox.run_code("x").error.name == "NameError"

    shell = sandbox.create_code_context(language="bash", cwd="sub")
    assert "".join(sandbox.run_code("pwd", context=shell).logs.stdout) == "/home/user/sub\n"

    sandbox.run_code("let n = 6", language="js")
    (javascript,) = (each for each in sandbox.list_code_contexts() if each.language == "javascript")
    assert sandbox.run_code("n", context=javascript).text == "6"

    sandbox.remove_code_context(context)
    with pytest.raises(e2b.NotFoundException):
        sandbox.run_code("1", context=context)
