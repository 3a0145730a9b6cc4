using Microsoft.SqlServer.TransactSql.ScriptDom;

/// <summary>Parses by the grammar of SQL Server 2017, the oldest version that is supported.</summary>
class Grammar(Script script) : TSqlFragmentVisitor
{
    /// <summary>Neither library knows which functions exist. Add one once its page says that 2017 has it.</summary>
    static readonly string[] Functions = """
        ABS APPLOCK_MODE APPLOCK_TEST AVG CHARINDEX CONCAT CONCAT_WS COUNT COUNT_BIG DATABASEPROPERTYEX DATALENGTH DATEADD
        DATEDIFF DATEDIFF_BIG DB_ID DB_NAME ERROR_MESSAGE ERROR_NUMBER HASHBYTES ISNULL JSON_QUERY JSON_VALUE LEN LOWER MAX
        MIN NCHAR NEWID OBJECT_ID OBJECT_NAME PARSENAME QUOTENAME REPLACE ROW_NUMBER SCHEMA_ID SCHEMA_NAME STRING_AGG
        OBJECT_DEFINITION SERVERPROPERTY SUBSTRING SUM SYSUTCDATETIME XACT_STATE ISJSON PATINDEX STRING_ESCAPE STUFF
        SWITCHOFFSET UNICODE FLOOR COL_LENGTH IDENT_CURRENT OBJECT_SCHEMA_NAME
        """.Split([' ', '\r', '\n'], StringSplitOptions.RemoveEmptyEntries);

    /// <summary>The server's own number for a function that it does not recognize.</summary>
    const int UnknownFunction = 195;

    readonly List<Finding> findings = [];

    public static TSqlFragment Parse(string sql, out IList<ParseError> errors) =>
        new TSql140Parser(initialQuotedIdentifiers: true).Parse(new StringReader(sql), out errors);

    public static IEnumerable<Finding> Check(Script script)
    {
        var visitor = new Grammar(script);
        Parse(script.Sql, out var errors)?.Accept(visitor);
        return errors
            .Select(error => new Finding(script.Name, error.Number, $"Line {error.Line}: {error.Message}"))
            .Concat(visitor.findings);
    }

    /// <summary>The text of an EXEC (N'...') is only a string to the parser.</summary>
    public override void Visit(ExecutableStringList node)
    {
        if (node.Strings.All(part => part is StringLiteral))
            findings.AddRange(Check(script with { Sql = string.Concat(node.Strings.Select(part => ((StringLiteral)part).Value)) }));
    }

    public override void Visit(FunctionCall node)
    {
        var name = node.FunctionName.Value;
        if (node.CallTarget == null && !Functions.Contains(name.ToUpperInvariant()))
            findings.Add(new Finding(script.Name, UnknownFunction, $"Line {node.StartLine}: {name} is not among the functions in Grammar.cs."));
    }
}
