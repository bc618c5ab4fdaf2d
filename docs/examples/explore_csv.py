"""Upload a CSV of made-up sales, explore it over several cells, and save a chart as revenue.png."""

from pathlib import Path

from sandfleet import Client

with Client() as client, client.session() as session:
    session.upload("sales.csv", Path(__file__).with_name("sales.csv"))

    shape = session.run("import pandas as pd\nsales = pd.read_csv('sales.csv')\nsales.shape")
    print("rows and columns:", shape.outputs[0].text)

    # A cell that fails is a result like any other, and the variables stay.
    typo = session.run("sales['revenu'].sum()")
    assert typo.exception is not None
    print("a wrong guess:", typo.exception.name)

    totals = session.run("sales.groupby('region', as_index=False).revenue.sum()")
    print(totals.outputs[0].text)

    chart = session.run("sales.pivot(index='month', columns='region', values='revenue').plot.bar(rot=0)")
    Path("revenue.png").write_bytes(next(output.png for output in chart.outputs if output.png))
    print("saved revenue.png")
