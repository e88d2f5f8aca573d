namespace OnnxFitKit
{
    using System;
    using System.Collections;

    static class Steps
    {
        /// <summary>MoveNext, with an exception as text: C# lets no iterator catch around a yield.</summary>
        public static bool TryNext(IEnumerator steps, out string failure)
        {
            failure = null;
            try
            {
                return steps.MoveNext();
            }
            catch (Exception error)
            {
                failure = $"{error.GetType().Name}: {error.Message}";
                return false;
            }
        }
    }
}
