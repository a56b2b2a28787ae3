"""The warnings that the model gets about code that runs without an error but gives a wrong result."""

import pytest

from tests.scripting import last_heard, py, script, scripted

TABLES = """import numpy as np, pandas as pd
df = pd.DataFrame({
    'region': ['East ', 'West', 'West', '华东地区'], 'year': [2023, 2024, 2024, 2024],
    'price': ['1,200', '950', '80', '7'],
    'sold': [4, 4, 5, 9], 'gap': [1.0, None, 2.0, 3.0], 'day': ['2024-01-05', '2024-01-06', '2024-02-01', '2024-03-01'],
})
ledger = pd.DataFrame({'item': ['a', 'b', 'c', 'Total'], 'cost': [10.5, 20.25, 30.0, 60.75]})
bosses = pd.DataFrame({'region': ['West', 'West', 'East '], 'boss': ['A', 'B', 'C']})
"""


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    """Runs a cell as if the model wrote it, and returns what the model is told. `told.result` is the task's result."""
    agent, model = scripted(home=tmp_path_factory.mktemp("home"))

    def run(code):
        script(model, py(code), "Done.")
        session.execute(TABLES)
        run.result = session.run("Go on")
        return last_heard(model)

    with agent.session() as session:
        yield run


@pytest.mark.parametrize(
    ("code", "warning"),
    [
        ("df[df.region == 'east'].sold.sum()", "no value of 'region' is 'east'. The nearest: 'East '"),
        ("(df.region == '华东').sum()", "The nearest: '华东地区'"),
        ("df[df.year == '2024']", "no value of 'year' is '2024'. The nearest: 2024"),
        ("df[df.region.isin(['west'])]", "The nearest: 'West'"),
        ("df[df.region.str.contains('WEST')]", "contains 'WEST'. The nearest: 'West'"),
        ("least = 1\ndf.query('region == \"west\" and sold > @least')", "The nearest: 'West'"),
        ("df.loc[df.sold > 99, 'sold'].sum()", "matches no row"),
        ("def f(r):\n    return df[df.region == r]\nf('Wst')", "Line 2: no value of 'region' is 'Wst'"),
        ("print('r =', np.mean(df.gap.values))", "the result is nan"),
        ("df.price.sum()", "'price' is text, such as '1,200'"),
        ("df.price.max()", "'price' is text"),
        ("df.groupby('region').price.sum()", "'price' is text"),
        ("pd.to_numeric(df.price, errors='coerce').sum()", "1 of the figures in 'price' became NaN"),
        ("df.price.str.replace('[$,]', '')", "Add regex=True"),
        ("df.merge(bosses, on='region').sold.sum()", "(4 rows gave 5), because the right one has West"),
        ("pd.merge(df, bosses, how='left')", "(4 rows gave 6)"),
        ("ledger.cost.sum()", "60.75 in 'cost' (row 3) is the sum of other rows"),
        ("ledger.groupby('item').cost.sum().idxmax()", "(row Total)"),
        ("df['gap'].fillna(0, inplace=True)", "this changed nothing"),
        (
            "import warnings\nwith warnings.catch_warnings(action='ignore'):\n    df['sold'][0] = 1",
            "Line 3: this changed nothing",
        ),
        ("[c for c in df if df[c].dtype == 'object']", "in pandas 3"),
        ("df.columns[df.dtypes == object]", "in pandas 3"),
    ],
)
def test_the_model_is_warned_and_then_the_user(told, code, warning):
    heard = told(code)
    assert warning in heard and heard.count("Warning: ") == 1
    assert told.result.cells[0].status == "ok" and warning in told.result.notes[0]


@pytest.mark.parametrize(
    "code",
    [
        "df[df.region == 'West'].sold.sum()",
        "(df.sold == 0).sum()",
        "[len(g[g.region == 'West']) for _, g in df.groupby('year')]",
        "df.day.max(), df.region.min()",
        "pd.Series([1, 2, 3, 6]).sum()",
        "pd.to_numeric(df.region, errors='coerce')",
        "df.merge(bosses.drop_duplicates('region'))",
        "df.gap.unique()",
        "df.describe(), df.isna().sum(), df.pivot_table('sold', 'region', margins=True)",
        "df.loc[0, 'sold'] = 1\ndf.fillna({'gap': 0}, inplace=True)",
        "[c for c in df if df[c].dtype in ('object', 'str')]",
    ],
)
def test_sound_code_gets_no_warning(told, code):
    assert "Warning: " not in told(code)
    assert told.result.cells[0].status == "ok" and not told.result.notes


@pytest.mark.parametrize(
    ("code", "mend"),
    [
        ("df.append(df)", "pd.concat"),
        ("df.applymap(str)", "df.map"),
        ("df.gap.fillna(method='ffill')", ".ffill()"),
        ("df.mean()", "numeric_only=True"),
        ("df.corr()", "numeric_only=True"),
        ("df.groupby('year').mean()", "numeric_only=True"),
        ("df.groupby('region').sold.sum()[0]", ".iloc[n]"),
        ("df.groupby('region').apply(lambda g: g['region'])", ".name"),
        ("df.region.value_counts().reset_index()['index']", "'count'"),
        ("df.to_excel('a.csv')", "to_csv"),
        ("df.drop('gap', 1)", "axis=1"),
        ("df.loc[0, 'sold'] = 1.5", "astype"),
        ("pd.to_numeric(df.price, errors='ignore')", "coerce"),
        ("np.issubdtype(df.region.dtype, np.number)", "is_numeric_dtype"),
        ("pd.read_json('[{\"a\": 1}]')", "StringIO"),
        ("df['sould']", "The closest: 'sold'"),
        ("ledger.merge(bosses, on='region')", "In ledger, no column 'region'. The columns: 'item', 'cost'"),
        ("ledger.merge(bosses, on='region')", "left_on= and right_on="),
        ("df.loc['华东地区', 'sold']", "print(df[df['region'] == '华东地区'])"),
        ("df.price.astype(int)", "df['price'] = pd.to_numeric(df['price'].str.replace(',', '')"),
        ("df.price[0] - df.price[1]", "'price' is text"),
        ("df[df['price'] > 100]", "'price' is text"),
        ("df.price.mean()", "'price' is text"),
    ],
)
def test_an_old_idiom_gets_its_mend(told, code, mend):
    assert mend in told(code).partition("Hint: ")[2]


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("pd.Series([123456789.12 + 1000.55, 0.5])", "123457789.67\n"),
        ("pd.DataFrame({'a': [98765432109.87 + 0.01, 1e-9]})", "98765432109.88\n"),
        ("np.array([123456789.12, 0.25])", "[123456789.12, 0.25]"),
        ("print(pd.DataFrame({f'c{i}': [i] for i in range(30)}))", " ".join(f" c{i}" for i in range(30))),
        ("pd.Series(['word ' * 30 + 'end'])", "word end"),
        ("with pd.option_context('display.precision', 2):\n    print(pd.Series([1 / 3]))", "0.33\n"),
        ("import asyncio\nasyncio.run(asyncio.sleep(0.01, 6 * 7))", "Output:\n42"),
    ],
)
def test_the_model_sees_the_whole_result(told, code, shown):
    assert shown in told(code)


def test_news_of_later_pandas_versions_is_left_out(told):
    heard = told("list(df.select_dtypes('object'))")
    assert "'region'" in heard and "Warning" not in heard


def test_plots_are_shown_after_choosing_the_agg_backend(told):
    told(
        "import matplotlib\nmatplotlib.use('Agg')\nimport matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.show()"
    )
    assert len(told.result.images) == 1
    assert "1 plot shown" in told("plt.bar(['a'], [3])\nplt.show()")
