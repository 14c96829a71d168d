"""usage: client.py CONNECT_STRING QUERY...

Runs the queries in one python-oracledb session, and prints the first column of every row.
"""

import sys

import oracledb


def main() -> None:
    connect_string, *queries = sys.argv[1:]
    with oracledb.connect(user="app", password="app", dsn=connect_string) as connection:
        cursor = connection.cursor()
        for query in queries:
            cursor.execute(query)
            for row in cursor:
                print(row[0])


if __name__ == "__main__":
    main()
