# The .NET SDK, to compile and run the Unity kit's C#. Version 8 has the .NET Standard 2.1 that Unity targets.
micromamba create --yes --quiet --prefix "$environment/dotnet" --channel conda-forge "dotnet-sdk=8"
export DOTNET_ROOT="$environment/dotnet/lib/dotnet"
